package e2e

import (
	"encoding/json"
	"testing"

	"github.com/sparsight/sparsight/pkg/bench"
)

func TestBenchTimesEveryInterfaceWithoutDataOrPeers(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "SPARSIGHT_MIN_SCORE=not for the commands that are timed")
	line, _ := u.cli(0, "bench", "--only", "grid", "--match", `crowded 256².*(Go|CLI|gRPC|bpp)$`, "--rounds", "1", "--threads", "1", "--format", "json")
	var report bench.Report
	u.must(json.Unmarshal([]byte(line), &report))
	rows := map[string]bench.Result{}
	for _, c := range report.Comparisons {
		for _, row := range c.Results {
			if rows[row.Name] = row; !(row.Median > 0) {
				t.Errorf("%+v", row)
			}
		}
	}
	if len(rows) != 14 {
		t.Errorf("%d rows: %s", len(rows), line)
	}
	for _, job := range []string{".sps to boxes", "JPEG to boxes"} {
		if direct, served := rows[job+", Go"].Objects, rows[job+", gRPC"].Objects; direct == 0 || served < 0.9*direct || served > 1.1*direct {
			t.Errorf("%s finds %v objects in Go, and %v through gRPC", job, direct, served)
		}
	}
}
