package compare

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sparsight/sparsight/pkg/raster"
)

const codecScript = "compare_codecs.py"

// codecRequest and codecAnswer are JSON lines, each followed by the picture as packed RGB.
type codecRequest struct {
	Codec   string  `json:"codec"`
	Quality float64 `json:"quality"`
	Half    bool    `json:"half"`
	Quick   bool    `json:"quick"`
	Width   int     `json:"width"`
	Height  int     `json:"height"`
}

type codecAnswer struct {
	Bytes          int `json:"bytes"`
	ContainerBytes int `json:"container_bytes"`
	// Versions is in the first answer only, which comes unasked and has no picture.
	Versions string `json:"versions"`
}

// codecs runs the rivals in Python processes. It is safe for concurrent use.
type codecs struct {
	versions string
	all      []*codecWorker
	idle     chan *codecWorker
}

type codecWorker struct {
	process  *exec.Cmd
	requests *bufio.Writer
	answers  *bufio.Reader
}

func startCodecs(python, peers string, workers int, stderr io.Writer) (*codecs, error) {
	script, err := filepath.Abs(filepath.Join(peers, codecScript))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(script); err != nil {
		return nil, fmt.Errorf("%s is not the folder of the peers (tests/peers in the source): %w", peers, err)
	}
	c := &codecs{idle: make(chan *codecWorker, workers)}
	for range workers {
		// No context: after an interrupt, the trainer still needs a step's crops to reach its checkpoint.
		w := &codecWorker{process: exec.Command(python, script)}
		w.process.Stderr = stderr
		if err := c.start(w); err != nil {
			c.stop()
			return nil, fmt.Errorf("the codecs need a Python with the Pillow of requirements-bench.txt: %w", err)
		}
	}
	return c, nil
}

func (c *codecs) start(w *codecWorker) error {
	requests, err := w.process.StdinPipe()
	if err != nil {
		return err
	}
	answers, err := w.process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := w.process.Start(); err != nil {
		return err
	}
	const pipeBytes = 1 << 16
	w.requests, w.answers = bufio.NewWriterSize(requests, pipeBytes), bufio.NewReaderSize(answers, pipeBytes)
	c.all = append(c.all, w)
	c.idle <- w
	greeting, err := w.answer()
	c.versions = greeting.Versions
	return err
}

func (c *codecs) stop() {
	for _, w := range c.all {
		_ = w.process.Process.Kill()
		_ = w.process.Wait()
	}
}

// roundTrip replaces img's pixels with what the rival's decoder gives back. Quick is for when the size does not matter.
func (c *codecs) roundTrip(img *raster.Image, rival contender, quality float64, quick bool) (codecAnswer, error) {
	w := <-c.idle
	defer func() { c.idle <- w }()
	answer, err := w.exchange(codecRequest{rival.codec, quality, rival.half, quick, img.Width, img.Height}, img)
	if err != nil {
		return answer, fmt.Errorf("%s at quality %.3g: %w", rival.label, quality, err)
	}
	return answer, nil
}

func (w *codecWorker) exchange(request codecRequest, img *raster.Image) (codecAnswer, error) {
	if err := json.NewEncoder(w.requests).Encode(request); err != nil {
		return codecAnswer{}, err
	}
	for y := range img.Height {
		_, _ = w.requests.Write(img.Row(y)) // Flush reports it
	}
	if err := w.requests.Flush(); err != nil {
		return codecAnswer{}, err
	}
	answer, err := w.answer()
	for y := 0; y < img.Height && err == nil; y++ {
		_, err = io.ReadFull(w.answers, img.Row(y))
	}
	return answer, err
}

func (w *codecWorker) answer() (answer codecAnswer, err error) {
	line, err := w.answers.ReadBytes('\n')
	if err != nil {
		return answer, fmt.Errorf("no answer from %s: %w", w.process, err)
	}
	err = json.Unmarshal(line, &answer)
	return answer, err
}
