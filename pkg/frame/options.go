package frame

import (
	"fmt"

	"github.com/sparsight/sparsight/pkg/sampling"
)

const (
	// DefaultRate is the share of each image's measurements that is taken.
	DefaultRate = 0.25
	// DefaultStep gives about 0.2 bits per pixel on typical aerial images.
	DefaultStep = 60
	// MinStep and MaxStep are the ends of the ladder of steps.
	MinStep, MaxStep = 1, 65536
	// MaxBitsPerPixel is far above what any frame of a useful size needs.
	MaxBitsPerPixel = 10000
	// MaxThreads bounds Options.Threads.
	MaxThreads = 4096
)

// Options say how to spend bytes. A zero field takes its default.
type Options struct {
	// Sampler is one of sampling.SamplerNames.
	Sampler string
	// Rate is the number of measurements per pixel, up to 1.
	Rate float64
	// BitsPerPixel is a ceiling on the whole message, met with the finest step that fits.
	// Without it, quality is constant and size varies.
	BitsPerPixel float64
	// Step is DC's quantiser step, in the units of an orthonormal projection, and is snapped to the ladder.
	// Beside BitsPerPixel, it is the finest step to use.
	Step float64
	// Threads is how many cores to use, by default all. The result does not depend on it.
	Threads int
}

// Validate returns an error that wraps ErrBadOptions if a field is out of range.
func (o Options) Validate() error {
	_, err := sampling.ParseSampler(o.Sampler)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrBadOptions, err)
	case !(o.Rate >= 0 && o.Rate <= 1):
		return fmt.Errorf("%w: the rate must be between 0 and 1, not %v", ErrBadOptions, o.Rate)
	case !(o.BitsPerPixel >= 0 && o.BitsPerPixel <= MaxBitsPerPixel):
		return fmt.Errorf("%w: bits per pixel must be between 0 and %d, not %v", ErrBadOptions, MaxBitsPerPixel, o.BitsPerPixel)
	case o.Step != 0 && !(o.Step >= MinStep && o.Step <= MaxStep):
		return fmt.Errorf("%w: the step must be between %d and %d, not %v", ErrBadOptions, MinStep, MaxStep, o.Step)
	case o.Threads < 0 || o.Threads > MaxThreads:
		return fmt.Errorf("%w: threads must be between 0 and %d, not %d", ErrBadOptions, MaxThreads, o.Threads)
	}
	return nil
}
