// Package cuda runs programs on an NVIDIA GPU, through libraries that it loads at run time.
// cuDNN and cuBLASLt do the convolutions, kernels compiled by NVRTC do the rest, and each stage replays as one CUDA graph.
package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

// oldestCapability is that of the first GPUs with tensor cores that CUDA 13 supports.
const oldestCapability = 75

// ErrNoDriver reports a machine whose NVIDIA driver did not load. With nvidia.ErrNotFound, it has none.
var ErrNoDriver = errors.New("no NVIDIA driver")

// captures keeps a back end from closing while another captures a graph, as at a reload. All share the process's
// context. Destroying a library's handle synchronises it, which is illegal while any of its streams is captured.
var captures sync.RWMutex

// Options configure a back end.
type Options struct {
	// Device is the GPU's number among those that the driver shows.
	Device int
	// Search finds the libraries. Most callers want nvidia.DefaultSearch.
	Search nvidia.Search
	// Exact keeps all arithmetic in float32, off the tensor cores.
	// Otherwise inference runs in half precision and training in TF32, both with float32 sums.
	Exact bool
	// Audit, if set, hears of every step. Plans then run one step at a time, give each tensor an allocation of its
	// own, so that a memory checker sees its edges, and fail at the first step that differs from the op's definition.
	Audit func(StepReport)
}

// Backend is one GPU. It is safe for concurrent use: its plans take turns on one stream.
type Backend struct {
	options Options
	driver  *nvidia.Driver
	nvrtc   *nvidia.NVRTC
	dnn     *nvidia.DNN
	blas    *nvidia.BLAS

	name                        string
	capability, multiprocessors int

	turn       sync.Mutex
	context    nvidia.Context
	stream     nvidia.Stream
	dnnHandle  nvidia.DNNHandle
	blasHandle nvidia.BLASHandle
	binaries   map[bool][]byte // by whether they are for half precision
	modules    map[bool]nvidia.Module
	owned      resources
}

// Open loads the libraries and claims a GPU.
func Open(options Options) (*Backend, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	b := &Backend{options: options, binaries: map[bool][]byte{}, modules: map[bool]nvidia.Module{}}
	if err := b.open(); err != nil {
		return nil, errors.Join(classify(err), b.release())
	}
	return b, nil
}

func (b *Backend) open() (err error) {
	search := b.options.Search
	if b.driver, err = search.LoadDriver(); err != nil {
		return fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	var version int32
	if err := sequence(func() error { return b.driver.Init(0) }, func() error { return b.driver.Version(&version) })(); err != nil {
		return err
	}
	major := int(version / 1000)
	if major < nvidia.OldestCUDA {
		return fmt.Errorf("the NVIDIA driver supports CUDA %d, and %d is the oldest that works", major, nvidia.OldestCUDA)
	}
	device, err := b.findDevice()
	if err != nil {
		return err
	}
	var missing [3]error
	b.nvrtc, missing[0] = search.LoadNVRTC(major)
	b.blas, missing[1] = search.LoadBLAS(major)
	b.dnn, missing[2] = search.LoadDNN()
	if err := errors.Join(missing[:]...); err != nil {
		return err
	}
	dnn := b.dnn.Version()
	b.name = fmt.Sprintf("cuda:%d (%s, sm_%d, driver for CUDA %d.%d, cuDNN %d.%d)",
		b.options.Device, b.name, b.capability, major, version%1000/10, dnn/10000, dnn%10000/100)
	return b.claim(device)
}

func (b *Backend) findDevice() (device int32, err error) {
	var count, major, minor, multiprocessors int32
	if err := b.driver.DeviceCount(&count); err != nil {
		return 0, err
	}
	if b.options.Device < 0 || b.options.Device >= int(count) {
		return 0, fmt.Errorf("there is no GPU %d: the driver shows %d, numbered from 0", b.options.Device, count)
	}
	if err := b.driver.Device(&device, int32(b.options.Device)); err != nil {
		return 0, err
	}
	name := make([]byte, 256)
	if err := errors.Join(
		b.driver.DeviceName(&name[0], int32(len(name)), device),
		b.driver.DeviceAttribute(&major, nvidia.CapabilityMajor, device),
		b.driver.DeviceAttribute(&minor, nvidia.CapabilityMinor, device),
		b.driver.DeviceAttribute(&multiprocessors, nvidia.Multiprocessors, device),
	); err != nil {
		return 0, err
	}
	b.name, b.capability, b.multiprocessors = unix.ByteSliceToString(name), int(10*major+minor), int(multiprocessors)
	if b.capability < oldestCapability {
		return 0, fmt.Errorf("the %s is sm_%d, and sm_%d is the oldest that works", b.name, b.capability, oldestCapability)
	}
	return device, nil
}

// claim uses the primary context, which is the one that cuDNN and cuBLASLt expect.
func (b *Backend) claim(device int32) (err error) {
	if err := b.driver.RetainContext(&b.context, device); err != nil {
		return err
	}
	b.owned.add(func() error { return b.driver.ReleaseContext(device) })
	if err := b.driver.SetContext(b.context); err != nil {
		return err
	}
	newStream := func(s *nvidia.Stream) error { return b.driver.CreateStream(s, nvidia.StreamNonBlocking) }
	if b.stream, err = create(&b.owned, newStream, b.driver.DestroyStream); err != nil {
		return err
	}
	if b.blasHandle, err = create(&b.owned, b.blas.Create, b.blas.Destroy); err != nil {
		return err
	}
	if b.dnnHandle, err = create(&b.owned, b.dnn.Create, b.dnn.Destroy); err != nil {
		return err
	}
	return b.dnn.SetStream(b.dnnHandle, b.stream)
}

// Name implements engine.Backend.
func (b *Backend) Name() string { return b.name }

// Close gives the GPU back. Close its plans first.
func (b *Backend) Close() error {
	return b.do(b.release)
}

func (b *Backend) release() error {
	captures.Lock()
	defer captures.Unlock()
	b.context = 0
	return b.owned.release()
}

// do runs work alone and in the GPU's context. A context is current per thread, and goroutines move between threads.
func (b *Backend) do(work func() error) error {
	b.turn.Lock()
	defer b.turn.Unlock()
	if b.context == 0 {
		return errors.New("the CUDA back end is closed")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := b.driver.SetContext(b.context)
	if err == nil {
		err = work()
	}
	// After a fault any call may be the one that fails, so the stream is asked whether there has been one.
	if _, refused := errors.AsType[*nvidia.Error](err); refused && b.context != 0 && !errors.Is(err, engine.ErrDeviceFault) {
		err = errors.Join(err, b.wait())
	}
	return classify(err)
}

// wait returns when the stream is idle. Launches only queue work, so this is where a fault shows.
func (b *Backend) wait() error {
	if err := b.driver.Synchronize(b.stream); err != nil {
		return fmt.Errorf("%w: %w", engine.ErrDeviceFault, err)
	}
	return nil
}

// classify marks the libraries' ways of running out of memory as the engine's.
func classify(err error) error {
	if status, ok := errors.AsType[*nvidia.Error](err); ok && status.OutOfMemory && !errors.Is(err, engine.ErrOutOfMemory) {
		return fmt.Errorf("%w: %w", engine.ErrOutOfMemory, err)
	}
	return err
}
