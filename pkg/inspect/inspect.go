// Package inspect describes frame, model and profile files.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sparsight/sparsight/pkg/batch"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/raster"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/wire"
)

// Files describes each file. A frame that uses sensing is decoded too.
func Files(ctx context.Context, console batch.Console, paths []string, sensing *profile.Profile) error {
	return batch.Each(ctx, console, batch.Frames(paths), func(in batch.Input) error {
		record := report.Record{}.With("file", in.Path)
		record, err := describe(record, in.Path, sensing)
		if err != nil {
			return err
		}
		return record.Write(console.Out, console.Format)
	})
}

// DefaultModel describes the built-in model.
func DefaultModel(console batch.Console) error {
	m, err := model.Default()
	if err != nil {
		return err
	}
	return withModel(nil, m).Write(console.Out, console.Format)
}

func describe(r report.Record, path string, sensing *profile.Profile) (report.Record, error) {
	if batch.IsFramePath(path) {
		return withFrame(r, path, sensing)
	}
	if raster.IsImagePath(path) {
		return nil, fmt.Errorf("%s: an image is not a .sps, model or profile file: encode it first", path)
	}
	m, err := model.Load(path)
	if err == nil {
		return withModel(r, m), nil
	}
	if !errors.Is(err, model.ErrNotModel) || errors.Is(err, safetensors.ErrMalformed) {
		return nil, err
	}
	p, err := profile.Load(path)
	if err != nil {
		return nil, err
	}
	return withProfile(r.With("kind", "profile"), p), nil
}

func withProfile(r report.Record, p *profile.Profile) report.Record {
	return r.With("profile", wire.ProfileID(p.ID())).
		With("block_size", p.Projection.BlockSize).
		With("measurements_per_block", p.Projection.Counts())
}

func withModel(r report.Record, m *model.Model) report.Record {
	r = r.With("kind", "model").
		With("model", m.ID()).
		With("classes", m.Classes).
		With("architecture", m.Architecture).
		With("parameters", m.Parameters()).
		With("macs_at_1024", m.MACs(1024, 1024))
	if training := strings.TrimSpace(m.Training); training != "" {
		r = r.With("training", training)
	}
	return withProfile(r, m.Profile)
}

func withFrame(r report.Record, path string, sensing *profile.Profile) (report.Record, error) {
	f, err := frame.ReadFile(path)
	if err != nil {
		return nil, err
	}
	info := wire.Info(f, proto.Size(f))
	r = r.With("kind", "frame").With("version", f.GetVersion()).With("name", f.GetName())
	if f.GetSource() != "" || f.GetEpoch() != 0 {
		r = r.With("source", f.GetSource()).With("epoch", f.GetEpoch()).With("sequence", f.GetSequence())
	}
	if stamp := f.GetCaptureTime(); stamp != nil {
		r = r.With("capture_time", stamp.AsTime().Format(time.RFC3339Nano))
	}
	if place := f.GetGeoreference(); place != nil {
		r = r.With("epsg", place.GetEpsg()).With("transform", place.GetTransform())
	}
	r = r.With("width", f.GetWidth()).With("height", f.GetHeight()).
		With("bytes", info.GetSizeBytes()).With("bits_per_pixel", wire.BitsPerPixel(info)).
		With("chunks", len(f.GetChunks())).With("profile", wire.ProfileID(f.GetProfileId()))
	if f.GetProfileId() != sensing.ID() {
		return r.With("note", "not decoded: give its profile or model with --profile"), nil
	}
	decoded, err := frame.Decode(f, sensing, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	stats := decoded.Stats()
	return r.With("blocks", stats.Blocks).With("measurements", stats.Measurements).With("nonzero_measurements", stats.NonZero).
		With("min_step", stats.MinStep).With("max_step", stats.MaxStep), nil
}
