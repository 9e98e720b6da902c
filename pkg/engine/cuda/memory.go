package cuda

import (
	"errors"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

// resources lists how to free things that live and die together.
type resources []func() error

func (r *resources) add(free func() error) { *r = append(*r, free) }

func (r *resources) release() (err error) {
	for _, free := range slices.Backward(*r) {
		err = errors.Join(err, free())
	}
	*r = nil
	return err
}

func create[Handle any](owner *resources, construct func(*Handle) error, destroy func(Handle) error) (Handle, error) {
	var handle Handle
	err := construct(&handle)
	if err == nil {
		owner.add(func() error { return destroy(handle) })
	}
	return handle, err
}

// allocate returns device memory with every byte set to fill.
func (b *Backend) allocate(owner *resources, bytes int, fill uint8) (nvidia.Address, error) {
	address, err := create(owner, func(a *nvidia.Address) error { return b.driver.Allocate(a, uintptr(bytes)) }, b.driver.Free)
	if err != nil {
		return 0, err
	}
	return address, b.driver.Fill(address, fill, uintptr(bytes), b.stream)
}

// pin returns zeroed host memory that kernels can reach, at the same address.
func (b *Backend) pin(owner *resources, bytes int) (unsafe.Pointer, error) {
	allocate := func(p *unsafe.Pointer) error { return b.driver.AllocateHost(p, uintptr(bytes), nvidia.HostDeviceMap) }
	start, err := create(owner, allocate, b.driver.FreeHost)
	if err == nil {
		clear(unsafe.Slice((*byte)(start), bytes))
	}
	return start, err
}

func addressOf[T any](pinned []T) nvidia.Address {
	return nvidia.Address(uintptr(unsafe.Pointer(unsafe.SliceData(pinned))))
}

// pool is a block of memory that grows. Outgrown blocks stay with their owner, since captured graphs point into them;
// growing to powers of two keeps their total below the size of the newest.
type pool[Pointer any] struct {
	start Pointer
	bytes int
}

func (p *pool[Pointer]) reserve(bytes int, allocate func(bytes int) (Pointer, error)) (Pointer, error) {
	if bytes <= p.bytes {
		return p.start, nil
	}
	size := 1 << bits.Len(uint(bytes-1))
	start, err := allocate(size)
	if err != nil {
		size = bytes
		start, err = allocate(size)
	}
	if err == nil {
		p.start, p.bytes = start, size
	}
	return start, err
}

// workingMemory is all that depends on a plan's input shapes.
type workingMemory struct {
	arena     pool[nvidia.Address]
	filter    pool[nvidia.Address] // a filter in the libraries' order, for one step
	workspace pool[nvidia.Address] // for one step
	mirror    pool[unsafe.Pointer] // the host's side of inputs, variables and outputs
	staging   pool[unsafe.Pointer] // for one transfer
	owned     resources
}

func (p *plan) reserve(from *pool[nvidia.Address], bytes int) (nvidia.Address, error) {
	return from.reserve(bytes, func(bytes int) (nvidia.Address, error) { return p.allocate(&p.memory.owned, bytes, 0) })
}

func reservePinned[T any](p *plan, from *pool[unsafe.Pointer], count int) ([]T, error) {
	bytes := count * int(unsafe.Sizeof(*new(T)))
	start, err := from.reserve(bytes, func(bytes int) (unsafe.Pointer, error) { return p.pin(&p.memory.owned, bytes) })
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*T)(start), count), nil
}
