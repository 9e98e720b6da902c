package program

import (
	"os"
	"runtime/debug"
)

// KeepHeapSmall suits an encoder, whose device has little memory. Its heap is a few large buffers without
// pointers, so collecting often costs little. GOGC, if set, has the last word.
func KeepHeapSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
}
