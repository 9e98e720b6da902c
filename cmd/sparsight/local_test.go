package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/batch"
)

func TestEvalSavesOverNeitherLabelsNorAFolder(t *testing.T) {
	labels := oneStep(t, "cpu").labelFlags
	for want, path := range map[string]string{"holds the labels": labels.Data, "is a folder": filepath.Dir(labels.Data)} {
		c := evalCommand{labelFlags: labels, SaveDetections: path}
		if err := c.Run(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDetectSaysWhatAFrameOfAnotherProfileNeeds(t *testing.T) {
	trainer := oneStep(t, "cpu")
	trainer.BlockSize = 32
	dir := filepath.Dir(trainer.Data)
	encode := encodeCommand{Images: []string{dir}, Output: dir}
	encode.SamplerFile = trainer.Output
	for _, run := range []func(context.Context) error{trainer.Run, encode.Run} {
		if err := run(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	pipeline, _, err := LocalFlags{}.localPipeline(batch.Reading{})
	if err != nil {
		t.Fatal(err)
	}
	var notes strings.Builder
	_, err = batch.Detect(t.Context(), batch.Console{Out: &notes, Err: &notes}, batch.Frames([]string{dir}), pipeline, batch.Outputs{})
	if err == nil || !strings.Contains(notes.String(), "--model") {
		t.Errorf("got %v, after %q", err, &notes)
	}
}
