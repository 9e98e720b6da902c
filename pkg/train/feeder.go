package train

// feeder holds a course's crops.
type feeder struct {
	// cutsAhead has each batch cut during the step before it, for a device that leaves the cores idle meanwhile.
	cutsAhead bool
	buffers   [2][]crop // that steps take in turn
	ahead     chan batch
}

type batch struct {
	step  int
	crops []crop
	err   error
}

// nextBatch returns this step's crops, which last until it is called again.
func (t *course) nextBatch() ([]crop, error) {
	b, ok := t.awaitAhead()
	if !ok || b.step != t.step {
		b = t.cutBatch(t.step)
	}
	if next := t.step + 1; t.cutsAhead && next < t.job.Steps {
		ahead := make(chan batch, 1)
		t.ahead = ahead
		go func() { ahead <- t.cutBatch(next) }()
	}
	return b.crops, b.err
}

// awaitAhead waits for the batch being cut, if there is one.
func (f *feeder) awaitAhead() (b batch, ok bool) {
	if f.ahead == nil {
		return b, false
	}
	b, f.ahead = <-f.ahead, nil
	return b, true
}

func (f *feeder) buffer(step, crops int) []crop {
	buffer := &f.buffers[0]
	if f.cutsAhead {
		buffer = &f.buffers[step%len(f.buffers)]
	}
	if *buffer == nil {
		*buffer = make([]crop, crops)
	}
	return *buffer
}
