package program

import (
	"strings"
	"testing"
)

func TestARefusedByteCountIsToldItsRange(t *testing.T) {
	var c byteCount
	if err := c.UnmarshalText([]byte("2147483647")); err != nil {
		t.Error(err)
	}
	for _, text := range []string{"0", "10k", "2147483648"} {
		if err := c.UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), "from 1 to 2147483647") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
