package terminal

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`it's "港" é\1.jpg`: `it's "港" é\1.jpg`,
		"a\x1b[2Jb":        `a\x1b[2Jb`,
		"a\r\nb\tc":        `a\r\nb\tc`,
		"a\u202eb\u009b":   `a\u202eb\u009b`,
		"a\xffb":           "a\ufffdb",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}
