// Package terminal makes outside text safe to print.
package terminal

import (
	"strconv"
	"strings"
)

// Text spells out control characters, so that a name cannot move the cursor, start a line or
// turn the text around.
func Text(s string) string {
	var out strings.Builder
	for _, r := range s {
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
