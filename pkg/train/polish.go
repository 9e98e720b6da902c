package train

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/frame"
)

// Crops aimed at objects show little of the background, so a model trained on them alone raises false alarms.
// Polishing aims many crops at those, and shows everything in its true surroundings.
const (
	falseAlarmShare = 0.4
	// A detection counts as a false alarm from this score up, if it overlaps no object by more than this.
	alarmScore, alarmOverlap = 0.15, 0.1
)

// falseAlarm is a place in the job's images where the starting model saw something that is not there.
type falseAlarm struct {
	Picture int     `json:"picture"`
	Box     box.Box `json:"box"`
}

func (t *Trainer) findFalseAlarms(ctx context.Context) (alarms []falseAlarm, err error) {
	detector, err := detect.New(t.model, t.job.Backend)
	if err != nil {
		return nil, err
	}
	defer detector.Close()
	for i := range t.real.pictures {
		p := &t.real.pictures[i]
		img, err := p.open()
		if err != nil {
			return nil, err
		}
		encoded, err := t.encoder.Encode(img, frame.Header{}, frame.Options{Threads: t.job.Threads})
		if err != nil {
			return nil, err
		}
		found, err := detector.Detect(ctx, encoded.Frame, alarmScore)
		if err != nil {
			return nil, err
		}
		for _, d := range found {
			explains := func(o dataset.Object) bool {
				return box.IoU(o.Box, d.Box) > alarmOverlap || (o.Crowd && o.Box.Intersect(d.Box).Area() > 0)
			}
			if !slices.ContainsFunc(p.Objects, explains) {
				alarms = append(alarms, falseAlarm{i, d.Box})
			}
		}
	}
	return alarms, nil
}

func (t *course) drawFalseAlarm(rng *rand.Rand) place {
	alarm := t.falseAlarms[rng.IntN(len(t.falseAlarms))]
	return place{&t.real.pictures[alarm.Picture], alarm.Box}
}
