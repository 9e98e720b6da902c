package cuda

import (
	_ "embed"
	"fmt"
	"unsafe"

	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

var (
	//go:embed kernels/device.cuh
	deviceSource string
	//go:embed kernels/values.cuh
	valuesSource string
	//go:embed kernels/transfer.cu
	transferSource string
	//go:embed kernels/pointwise.cu
	pointwiseSource string
	//go:embed kernels/mobile.cu
	mobileSource string
	//go:embed kernels/smooth.cu
	smoothSource string
	//go:embed kernels/attention.cu
	attentionSource string
	//go:embed kernels/backbone.cu
	backboneSource string
	//go:embed kernels/roialign.cu
	roiAlignSource string
	//go:embed kernels/queries.cu
	queriesSource string
	//go:embed kernels/normalise.cu
	normaliseSource string
)

const (
	quad         = 4   // values that a thread handles at once
	blockThreads = 256 // as in the kernels' launch bounds
)

func compileKernels(nvrtc *nvidia.NVRTC, capability int, half bool) (binary []byte, log string, err error) {
	source := deviceSource + valuesSource + transferSource + pointwiseSource + mobileSource + attentionSource + smoothSource + backboneSource + roiAlignSource + queriesSource + normaliseSource
	return nvrtc.Build(source, capability, "--std=c++20", fmt.Sprint("-DHALF=", flag(half)))
}

// loadKernels compiles the kernels for a number type, the first time that a plan needs them.
func (b *Backend) loadKernels(half bool) (nvidia.Module, error) {
	if module, ok := b.modules[half]; ok {
		return module, nil
	}
	if b.binaries[half] == nil {
		binary, _, err := compileKernels(b.nvrtc, b.capability, half)
		if err != nil {
			return 0, err
		}
		b.binaries[half] = binary
	}
	load := func(m *nvidia.Module) error { return b.driver.LoadModule(m, unsafe.Pointer(&b.binaries[half][0])) }
	module, err := create(&b.owned, load, b.driver.UnloadModule)
	if err == nil {
		b.modules[half] = module
	}
	return module, err
}

// launch puts work on the stream. It does nothing else, so that it can be captured in a graph.
type launch func() error

func sequence(launches ...launch) launch {
	return func() error {
		for _, next := range launches {
			if err := next(); err != nil {
				return err
			}
		}
		return nil
	}
}

// word is a kernel's argument: a device address or an integer.
type word = nvidia.Address

func flag(set bool) word {
	if set {
		return 1
	}
	return 0
}

// kernel launches enough threads for the items, or to fill the GPU: each kernel loops over what is left.
func (p *plan) kernel(name string, items int, arguments ...word) launch {
	const blocksPerMultiprocessor = 16
	blocks := min((items+blockThreads-1)/blockThreads, blocksPerMultiprocessor*p.multiprocessors)
	pointers := make([]unsafe.Pointer, len(arguments)+1) // the closing nil lets the tests count them
	for i := range arguments {
		pointers[i] = unsafe.Pointer(&arguments[i])
	}
	return func() error {
		var function nvidia.Function
		err := p.driver.Function(&function, p.module, name)
		if err == nil {
			err = p.driver.Launch(function, uint32(blocks), 1, 1, blockThreads, 1, 1, 0, p.stream, &pointers[0], nil)
		}
		if err != nil {
			return fmt.Errorf("kernel %s: %w", name, err)
		}
		return nil
	}
}
