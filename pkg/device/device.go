// Package device chooses the back end that runs networks, and checks a GPU before trusting it.
package device

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/engine/cuda"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

// Kind is a family of devices. Its text suits a metric's label.
type Kind string

// The kinds.
const (
	CPU  Kind = "cpu"
	CUDA Kind = "cuda"
)

// Choice is auto, cpu, cuda or cuda:N. The zero value is auto.
type Choice struct {
	kind Kind
	gpu  int
}

// UnmarshalText lets a Choice be a flag.
func (c *Choice) UnmarshalText(text []byte) error {
	name, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(string(text))), ":")
	gpu, err := strconv.ParseUint(number, 10, 16)
	switch kind := Kind(name); {
	case name == "auto" && !numbered:
		*c = Choice{}
	case kind == CPU && !numbered, kind == CUDA && (!numbered || err == nil):
		*c = Choice{kind, int(gpu)}
	default:
		return fmt.Errorf("unknown device %q: use auto, cpu, cuda or cuda:N", text)
	}
	return nil
}

func (c Choice) String() string {
	switch c.kind {
	case CPU:
		return string(CPU)
	case CUDA:
		return fmt.Sprint(CUDA, ":", c.gpu)
	}
	return "auto"
}

// Options say what a device is wanted for.
type Options struct {
	// Threads is for the CPU. Zero means every core.
	Threads int
	// Training has a GPU checked in the precision and the ops of training, not of inference.
	Training bool
}

// Device is a back end that is ready to use.
type Device struct {
	engine.Backend
	Kind Kind
	// WhyNotGPU is set when auto chose the CPU.
	WhyNotGPU error
}

// Open opens the chosen device. A GPU must first agree with the CPU on a small network, and later on each that it loads.
func (c Choice) Open(options Options) (Device, error) {
	onCPU := Device{Backend: cpu.New(options.Threads), Kind: CPU}
	if c.kind == CPU {
		return onCPU, nil
	}
	gpu, err := openChecked(cuda.Options{Device: c.gpu, Search: nvidia.DefaultSearch()}, options.Training)
	switch {
	case err == nil:
		return Device{Backend: checked{gpu}, Kind: CUDA}, nil
	case c.kind == CUDA:
		return Device{}, fmt.Errorf("device %v: %w", c, err)
	}
	onCPU.WhyNotGPU = err
	return onCPU, nil
}

// Close gives a GPU back. Close what runs on it first.
func (d Device) Close() error {
	if gpu, ok := d.Backend.(checked); ok {
		return gpu.Close()
	}
	return nil
}

// checked is a GPU that tries each program before it loads it, since the probe has only the commonest ops.
type checked struct{ *cuda.Backend }

func (c checked) Load(program *engine.Program) (engine.Plan, error) {
	if err := c.Check(program); err != nil {
		return nil, fmt.Errorf("%s failed its check of this network (--device cpu avoids the GPU): %w", c.Name(), err)
	}
	return c.Backend.Load(program)
}

func openChecked(options cuda.Options, training bool) (*cuda.Backend, error) {
	gpu, err := cuda.Open(options)
	if err != nil {
		return nil, err
	}
	if err = compare(gpu, training); err == nil {
		return gpu, nil
	}
	if errors.Is(err, errMismatch) || errors.Is(err, engine.ErrNotFinite) {
		err = errors.Join(err, findWrongStep(options, training))
	}
	return nil, errors.Join(fmt.Errorf("%s failed its start-up check: %w", gpu.Name(), err), gpu.Close())
}

// findWrongStep repeats the comparison under audit, whose error names the step.
func findWrongStep(options cuda.Options, training bool) error {
	options.Audit = func(cuda.StepReport) {}
	gpu, err := cuda.Open(options)
	if err != nil {
		return err
	}
	return errors.Join(compare(gpu, training), gpu.Close())
}
