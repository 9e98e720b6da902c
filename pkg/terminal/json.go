package terminal

import (
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// AppendJSON appends compact JSON, and escapes the control characters that JSON allows but that terminals act on.
func AppendJSON(dst, data []byte) []byte {
	for _, r := range string(data) {
		if strconv.IsGraphic(r) {
			dst = utf8.AppendRune(dst, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			dst = fmt.Appendf(dst, `\u%04x`, unit)
		}
	}
	return dst
}
