// Package detect finds objects in frames, straight from their measurements.
package detect

import (
	"context"
	"errors"
	"image"
	"math"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// DefaultMinScore suits people looking at results.
	DefaultMinScore = 0.3
	// EvalMinScore keeps the weak detections that average precision counts.
	EvalMinScore = 0.002

	maxOverlap = 0.55
)

// ErrNotFinite reports a network whose output overflowed, which must not pass for an empty scene.
var ErrNotFinite = errors.New("the network's output is not finite")

// Detector runs one model. It is safe for concurrent use: frames take turns on the network.
type Detector struct {
	model   *model.Model
	network model.Network
	plan    engine.Plan
	turn    chan struct{}
	window  int
}

// New compiles the model for a back end.
func New(m *model.Model, backend engine.Backend) (*Detector, error) {
	network, err := m.Build(nn.NewGraph(m.Weights))
	if err != nil {
		return nil, err
	}
	plan, err := engine.Load(backend, network.Graph, network.Levels)
	if err != nil {
		return nil, err
	}
	return &Detector{model: m, network: network, plan: plan, turn: make(chan struct{}, 1), window: windowSide}, nil
}

// Detect returns the objects in a frame that score at least minScore, best first.
func (d *Detector) Detect(ctx context.Context, f *sparsightv1.Frame, minScore float32) ([]box.Detection, error) {
	decoded, err := frame.Decode(f, d.model.Profile, 0)
	if err != nil {
		return nil, err
	}
	bounds := box.Box{X1: float32(decoded.Width), Y1: float32(decoded.Height)}
	var found []box.Detection
	for _, w := range windows(image.Pt(decoded.Width, decoded.Height), d.window, d.model.Alignment()) {
		if found, err = d.appendWindow(ctx, found, decoded, w, minScore); err != nil {
			return nil, err
		}
	}
	inside := found[:0]
	for _, detection := range found {
		if detection.Box = detection.Box.Intersect(bounds); detection.Box.Area() > 0 {
			inside = append(inside, detection)
		}
	}
	return box.Suppress(inside, maxOverlap), nil
}

// appendWindow takes its turn for one window only, so that a huge scene does not hold up small frames.
func (d *Detector) appendWindow(ctx context.Context, found []box.Detection, decoded *frame.Decoded, w window, minScore float32) ([]box.Detection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	shape := d.model.InputShape(1, w.seen.Dx(), w.seen.Dy())
	if err := d.plan.Resize(shape); err != nil {
		return nil, err
	}
	first := w.seen.Min.Div(d.model.Profile.Projection.BlockSize)
	decoded.Window(d.plan.Tensor(d.network.Input).Data, first.X, first.Y, shape[2], shape[1], d.model.Architecture.Reads)
	if err := d.plan.Run(0); err != nil {
		return nil, err
	}
	return d.appendCandidates(found, w, minScore)
}

func (d *Detector) appendCandidates(found []box.Detection, w window, minScore float32) ([]box.Detection, error) {
	// Logits spare most places an exponential; the slack leaves the last word to the score itself.
	minLogit := float32(math.Log(float64(minScore)/(1-float64(min(minScore, 0.999))))) - 0.01
	var poison float32 // stays zero unless some value is infinite or not a number
	for level, value := range d.network.Levels {
		predictions, stride := d.plan.Tensor(value), model.Stride(level)
		origin := w.seen.Min.Div(stride)
		for row := w.owned.Min.Y / stride; row*stride < w.owned.Max.Y; row++ {
			for col := w.owned.Min.X / stride; col*stride < w.owned.Max.X; col++ {
				p := model.Prediction(predictions.Pixel(0, row-origin.Y, col-origin.X))
				poison += (p[0] + p[1] + p[2] + p[3]) * 0
				for class, logit := range p.Logits(len(d.model.Classes)) {
					if poison += logit * 0; logit < minLogit {
						continue
					}
					if score := model.Score(logit); score >= minScore {
						found = append(found, box.Detection{Box: p.Box(level, model.Anchor(level, row, col)), Class: class, Score: score})
					}
				}
			}
		}
	}
	if poison != 0 {
		return nil, ErrNotFinite
	}
	return found, nil
}
