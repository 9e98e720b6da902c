//go:build !linux

package inbox

import (
	"io/fs"
	"os"
)

func stampOf(info fs.FileInfo) stamp {
	return stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// openForWriting cannot tell on this system.
func openForWriting(*os.File) bool { return false }
