package train

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/dataset"
	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/parallel"
	"github.com/sparsight/sparsight/pkg/sampling"
)

const (
	// A run surveys its model this often, and looks at one pixel in all for every so many that it trains on.
	surveys, trainedPerSurveyed = 5, 12
	// A detection counts as a false alarm from this score up, if it overlaps no object by more than this.
	alarmScore, alarmOverlap = 0.1, 0.1
	// A class's frailty is taken between these steps, on about this many of its objects.
	surveyFineStep, surveyCoarseStep, surveyObjects = 30, 170, 150
)

// survey is what the model, as it then stood, made of whole training images.
type survey struct {
	// FalseAlarms draw crops of their own, since those aimed at objects show little of the background.
	FalseAlarms []falseAlarm `json:"false_alarms,omitempty"`
	// Frailties are the share of each class's accuracy that coarse coding takes away.
	Frailties []float64 `json:"frailties,omitempty"`
}

// falseAlarm is a place in the job's images where the model saw something that is not there.
type falseAlarm struct {
	Picture int     `json:"picture"`
	Box     box.Box `json:"box"`
}

// classTally sums how well a class's objects were found when coded finely, and coarsely.
type classTally struct {
	objects      int
	fine, coarse float64
}

// frailty leans to a middling value while few objects have been found.
func (c classTally) frailty() float64 {
	const usual, priorObjects = 0.15, 10
	return (max(c.fine-c.coarse, 0) + usual*priorObjects) / (c.fine + priorObjects)
}

// prepare surveys the model when that is due.
func (t *Trainer) prepare(ctx context.Context) error {
	between := (t.job.Steps + surveys - 1) / surveys
	if t.job.SamplerOnly {
		between = t.job.Steps // the detector does not change
	}
	if t.step%between != 0 || t.model.Architecture.Classifies() || (t.sampler == nil && t.job.FalseAlarmShare == 0) {
		return nil
	}
	t.awaitAhead() // that batch was aimed by the last survey
	// A survey is short, and a checkpoint cannot hold half of one.
	s, err := t.takeSurvey(context.WithoutCancel(ctx), between*t.job.Batch*smallCrop*smallCrop/trainedPerSurveyed)
	t.survey = s
	return err
}

func (t *Trainer) takeSurvey(ctx context.Context, pixels int) (s survey, err error) {
	backend := t.job.Backend
	if engine.Remote(t.detector.Plan) {
		// A GPU would prepare anew for each size of image, and an overflow in its half precision would end the run.
		backend = cpu.New(t.job.Threads)
	}
	detector, err := detect.New(t.model, backend)
	if err != nil {
		return s, err
	}
	defer detector.Close()
	encoder, err := t.model.Kit().Encoder()
	if err != nil {
		return s, err
	}
	visits := t.planVisits(pixels)
	errs := make([]error, len(visits))
	parallel.For(t.job.Threads, len(visits), func(_, i int) { errs[i] = visits[i].look(ctx, &t.real.pictures[visits[i].picture], encoder, detector) })
	if err := cmp.Or(errs...); err != nil {
		return s, err
	}
	tallies := make([]classTally, len(t.model.Classes))
	for _, v := range visits {
		objects := t.real.pictures[v.picture].Objects
		if s.FalseAlarms = appendFalseAlarms(s.FalseAlarms, v.picture, objects, v.usual); v.forFrailty {
			tallyObjects(tallies, objects, v.fine, v.coarse)
		}
	}
	for _, tally := range tallies {
		s.Frailties = append(s.Frailties, tally.frailty())
	}
	return s, nil
}

// visit is a survey's look at one picture, and what it found at each quality.
type visit struct {
	picture               int
	forAlarms, forFrailty bool
	usual, fine, coarse   []box.Detection
}

// planVisits draws pictures until they hold so many pixels.
func (t *Trainer) planVisits(pixels int) (visits []visit) {
	tallies := make([]classTally, len(t.model.Classes))
	wanted := func(o dataset.Object) bool { return tallies[o.Class].objects < surveyObjects }
	for _, i := range rand.New(rand.NewPCG(scramble(t.job.Seed), uint64(t.step))).Perm(len(t.real.pictures)) {
		p := &t.real.pictures[i]
		v := visit{picture: i, forAlarms: t.job.FalseAlarmShare > 0, forFrailty: t.sampler != nil && slices.ContainsFunc(p.Objects, wanted)}
		if visits = append(visits, v); v.forFrailty {
			tallyObjects(tallies, p.Objects, nil, nil)
		}
		if pixels -= p.Width * p.Height; pixels <= 0 {
			break
		}
	}
	return visits
}

func (v *visit) look(ctx context.Context, p *picture, encoder *frame.Encoder, detector *detect.Detector) error {
	img, err := p.open()
	find := func(wanted bool, o frame.Options) (found []box.Detection) {
		if !wanted || err != nil {
			return nil
		}
		var encoded *frame.Encoded
		o.Threads = 1
		if encoded, err = encoder.Encode(img, frame.Header{}, o); err == nil {
			found, err = detector.Detect(ctx, encoded.Frame, alarmScore)
		}
		return found
	}
	v.usual = find(v.forAlarms, frame.Options{})
	v.fine = find(v.forFrailty, frame.Options{Sampler: sampling.Uniform.String(), Step: surveyFineStep})
	v.coarse = find(v.forFrailty, frame.Options{Sampler: sampling.Uniform.String(), Step: surveyCoarseStep})
	return err
}

func appendFalseAlarms(alarms []falseAlarm, picture int, objects []dataset.Object, found []box.Detection) []falseAlarm {
	for _, d := range found {
		explains := func(o dataset.Object) bool {
			return box.IoU(o.Box, d.Box) > alarmOverlap || (o.Crowd && o.Box.Intersect(d.Box).Area() > 0)
		}
		if !slices.ContainsFunc(objects, explains) {
			alarms = append(alarms, falseAlarm{picture, d.Box})
		}
	}
	return alarms
}

func tallyObjects(tallies []classTally, objects []dataset.Object, fine, coarse []box.Detection) {
	for _, o := range objects {
		if tally := &tallies[o.Class]; !o.Crowd {
			tally.objects, tally.fine, tally.coarse = tally.objects+1, tally.fine+howWellFound(o, fine), tally.coarse+howWellFound(o, coarse)
		}
	}
}

// howWellFound stands for an object's part in mAP50:95: the share of its thresholds that a box passes, if it is sure.
func howWellFound(o dataset.Object, found []box.Detection) (best float64) {
	const sureScore = 0.6
	for _, d := range found {
		if d.Class == o.Class {
			best = max(best, float64(min(d.Score/sureScore, 1)*(2*box.IoU(o.Box, d.Box)-1)))
		}
	}
	return best
}

func (t *course) drawFalseAlarm(rng *rand.Rand) place {
	alarm := t.survey.FalseAlarms[rng.IntN(len(t.survey.FalseAlarms))]
	return place{&t.real.pictures[alarm.Picture], alarm.Box}
}
