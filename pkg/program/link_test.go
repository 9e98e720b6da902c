package program

import "testing"

func TestBitRatesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]BitRate{
		"64000": 64e3, "100k": 1e5, "100kbit": 1e5, "100 kbit/s": 1e5, "9.6Kbps": 9600, "2M": 2e6, "1.5Mb/s": 1.5e6,
		"100": 0, "100kB/s": 0, "-1k": 0, "fast": 0, "1.2.3k": 0, "": 0,
	} {
		var got BitRate
		if err := got.UnmarshalText([]byte(text)); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
