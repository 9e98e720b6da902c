package report

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

func printed(t *testing.T, format Format, result *sparsightv1.Result) string {
	t.Helper()
	var out strings.Builder
	if err := Result(&out, format, result); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestResult(t *testing.T) {
	empty := &sparsightv1.Result{Info: &sparsightv1.FrameInfo{Name: "a", Width: 100, Height: 80, SizeBytes: 250}}
	one := &sparsightv1.Result{Info: empty.GetInfo(), Detections: []*sparsightv1.Detection{
		{ClassName: "airplane", Score: 0.9, Box: &sparsightv1.Box{X0: 1, Y0: 2.25, X1: 30, Y1: 40}},
	}}
	for _, c := range []struct {
		format Format
		result *sparsightv1.Result
		want   string
	}{
		{JSON, empty, `{"name":"a","width":100,"height":80,"bytes":250,"detections":[]}` + "\n"},
		{JSON, one, `{"name":"a","width":100,"height":80,"bytes":250,"detections":[{"class":"airplane","score":0.9,"box":[1,2.25,30,40]}]}` + "\n"},
		{Table, empty, "a: 100×80, 250 bytes, 0.250 bpp, 0 objects\n"},
		{Table, one, "a: 100×80, 250 bytes, 0.250 bpp, 1 object\n" +
			"  class     score     x0    y0    x1    y1\n" +
			"  airplane   0.90      1     2    30    40\n"},
	} {
		if got := printed(t, c.format, c.result); got != c.want {
			t.Errorf("got\n%swant\n%s", got, c.want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "a\x1b[2J\r\u009b\u202e\x7f\U000e0001港"
	result := &sparsightv1.Result{
		Info:       &sparsightv1.FrameInfo{Name: name, Source: name, Width: 1, Height: 1},
		Detections: []*sparsightv1.Detection{{ClassName: name}},
	}
	var out strings.Builder
	Note(&out, name)
	for _, format := range []Format{Table, JSON} {
		out.WriteString(printed(t, format, result))
		if err := (Record{}).With("one", name).With("many", []string{name}).Write(&out, format); err != nil {
			t.Fatal(err)
		}
	}
	for _, r := range out.String() {
		if r != '\n' && !strconv.IsGraphic(r) {
			t.Errorf("%q reached the terminal", r)
		}
	}
	var line resultLine
	if err := json.Unmarshal([]byte(printed(t, JSON, result)), &line); err != nil || line.Name != name {
		t.Errorf("the name came back from JSON as %q, %v", line.Name, err)
	}
}
