package main

import (
	"context"
	"os"

	"github.com/sparsight/sparsight/pkg/ablation"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/program"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/services/detector"
)

type scalesCommand struct {
	labelFlags
	Split string `default:"val" enum:"train,val,test" help:"The split to score, if the labels have several: train, val or test."`
	Model string `type:"path" placeholder:"FILE" help:"Model file (default: the built-in model)."`
	detector.SelectorFlags
	program.SamplingFlags
	program.BandFlags
	formatFlags
}

func (c *scalesCommand) Run(ctx context.Context) (err error) {
	study := ablation.Study{Options: c.Options(), Progress: os.Stderr}
	if study.Data, err = loadLabels(c.Data, c.Images, c.Split); err != nil {
		return err
	}
	for i := range study.Data.Samples {
		study.Data.Samples[i].Bands = c.Bands
	}
	if study.Model, err = model.LoadOrDefault(c.Model); err != nil {
		return err
	}
	if study.Selector, err = c.LoadSelector(); err != nil {
		return err
	}
	if study.Encoder, err = study.Model.Kit().Encoder(); err != nil {
		return err
	}
	results, err := study.Run(ctx)
	if err != nil {
		return err
	}
	if c.Format == report.JSON {
		return report.JSONLine(os.Stdout, results)
	}
	return results.Write(os.Stdout)
}
