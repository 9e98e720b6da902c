package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/report"
)

type labelFlags struct {
	Data   string `required:"" env:"SPARSIGHT_LABELS" placeholder:"LABELS" help:"A file or folder of labels: COCO, YOLO, VOC, DOTA, KITTI, HRSC2016, FAIR1M or NWPU."`
	Images string `placeholder:"DIR" help:"The images' folder (default: looked for beside the labels)."`
}

// loadLabels also says what it read, and what it left out.
func loadLabels(path, images, split string) (*dataset.Set, error) {
	set, err := dataset.LoadSplit(path, images, split)
	if err != nil {
		return nil, err
	}
	objects := 0
	for _, sample := range set.Samples {
		objects += len(sample.Objects)
	}
	report.Note(os.Stderr, fmt.Sprintf("read %s labels from %s: %s, %s",
		set.Format, set.Origin, report.Count(len(set.Samples), "image"), report.Count(objects, "object")))
	for _, note := range set.Notes {
		report.Note(os.Stderr, note)
	}
	return set, nil
}

func shareAnImage(a, b *dataset.Set) bool {
	paths := map[string]bool{}
	for _, sample := range a.Samples {
		paths[sample.Path] = true
	}
	return slices.ContainsFunc(b.Samples, func(sample dataset.Sample) bool { return paths[sample.Path] })
}
