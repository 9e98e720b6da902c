package batch

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sparsight/sparsight/pkg/raster"
)

// afterHeader is where a PNG file's signature and IHDR chunk end.
const afterHeader = 8 + 25

// mark is the tEXt chunk that tells a picture of boxes from a user's own file (PNG, section 11.3.4.3).
func mark() []byte { return raster.AppendPNGChunk(nil, "tEXt", []byte("Software\x00Sparsight boxes")) }

func marked(png []byte) []byte { return slices.Insert(png, afterHeader, mark()...) }

// spareOthers fails each input whose picture would replace a file that is not an earlier such picture.
func (o outputs) spareOthers(inputs []Input) {
	for i, in := range inputs {
		if _, err := os.Lstat(o.path(in)); in.Err == nil && err == nil && !isMarked(o.path(in)) {
			inputs[i].Err = fmt.Errorf("%s: its picture would replace %s, which --draw did not write: delete that, or choose another folder", in.Path, o.path(in))
		}
	}
}

func isMarked(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe would wait
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, afterHeader+len(mark()))
	_, err = io.ReadFull(file, start)
	return err == nil && bytes.HasSuffix(start, mark())
}
