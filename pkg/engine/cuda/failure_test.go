package cuda

import (
	"errors"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/cudatest"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/engine/enginetest"
	"github.com/sparsight/sparsight/pkg/nn"
)

func requireError(t *testing.T, err, kind error, parts ...string) {
	t.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) {
		t.Fatalf("got %v, want an error of the kind %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not mention %q", err, part)
		}
	}
}

func TestKernelsCompile(t *testing.T) {
	nvrtc, err := nvidia.Search{First: []string{filepath.Join(cudatest.Toolkit(t), "lib")}}.LoadNVRTC(nvidia.NewestCUDA)
	must(t, err)
	for _, capability := range []int{80, 90} {
		for _, half := range []bool{false, true} {
			if binary, log, err := compileKernels(nvrtc, capability, half); err != nil || log != "" || len(binary) == 0 {
				t.Errorf("sm_%d, half=%v: %d bytes, %v\n%s", capability, half, len(binary), err, log)
			}
		}
	}
}

// Descriptors need no GPU, so wherever cuDNN and cuBLASLt are installed, the real ones can judge ours.
func TestRealLibrariesAcceptTheDescriptors(t *testing.T) {
	search, b := nvidia.DefaultSearch(), new(Backend)
	var missing [3]error
	b.nvrtc, missing[0] = search.LoadNVRTC(nvidia.NewestCUDA)
	b.blas, missing[1] = search.LoadBLAS(nvidia.NewestCUDA)
	b.dnn, missing[2] = search.LoadDNN()
	if err := errors.Join(missing[:]...); errors.Is(err, nvidia.ErrNotFound) && !cudatest.Real() {
		t.Skip(err)
	}
	must(t, errors.Join(missing[:]...))
	_, _, err := compileKernels(b.nvrtc, 90, true)
	must(t, err)
	for _, program := range []*engine.Program{{}, {Slots: []engine.SlotInfo{{Source: engine.Variable}}}} {
		for _, exact := range []bool{false, true} {
			p := &plan{Backend: b, sizing: new(sizing), precision: choosePrecision(program, exact)}
			for _, conv := range [][2]int{{1, 1}, {1, 2}, {3, 1}, {3, 2}, {5, 1}, {7, 2}} {
				side, stride := conv[0], conv[1]
				_, err := p.describeConvolution(nn.Shape{3, 2, 8, 16}, nn.Shape{side, side, 16, 48}, nn.Shape{3, 2 / stride, 8 / stride, 48}, stride)
				must(t, err)
			}
			_, err = p.describeProduct(nn.Shape{3, 2, 8, 16}, nn.Shape{3, 2, 8, 48}, 1<<40, true)
			must(t, err)
			_, err = p.describeConvolution(nn.Shape{1, 2, 2, 16}, nn.Shape{3, 3, 32, 16}, nn.Shape{1, 2, 2, 16}, 1)
			requireError(t, err, nil, "CUDNN_STATUS_BAD_PARAM")
			must(t, p.held.release())
		}
	}
}

func TestOverflowIsAnErrorEvenBehindAReLU(t *testing.T) {
	deep := enginetest.Case{Inputs: []nn.Shape{{1, 4, 4, 64}}, Define: func(s nn.Scope, in []nn.Value) nn.Value {
		x := nn.Apply(nn.Affine{}, in[0], s.Param("gain", nn.PairShape(64), nn.Direct, nn.Pairs(1000, 0)))
		return s.In("b").ConvNormReLU(s.In("a").ConvNormReLU(x, 64, 3, 1), 16, 1, 1)
	}}
	network := deep.Build(t, false)
	plan := network.Load(t, open(t, Options{})).(engine.Sifter)
	for _, value := range []float32{1000, 1e5, float32(math.NaN())} {
		input := plan.Tensor(network.Graph.Inputs()[0]).Data
		var entries []engine.Entry
		for i := range input {
			input[i], entries = value, append(entries, engine.Entry{Index: uint32(i), Value: value})
		}
		requireError(t, plan.Run(0), engine.ErrNotFinite)
		requireError(t, plan.Sift([][]engine.Entry{entries}, engine.Sieve{}), engine.ErrNotFinite)
		network.Run(t, plan)
	}
}

func TestWeightsBeyondHalfPrecisionAreRefused(t *testing.T) {
	network := enginetest.Case{Inputs: []nn.Shape{{1, 1, 1, 16}}, Define: func(s nn.Scope, in []nn.Value) nn.Value {
		return s.Output(in[0], nn.Pairs(1, 1e6), 16)
	}}.Build(t, false)
	_, err := engine.Load(open(t, Options{}), network.Graph, network.Stages...)
	requireError(t, err, engine.ErrNotFinite, "weights")
}

func TestPlansWorkFromManyGoroutines(t *testing.T) {
	backend := open(t, Options{})
	var group sync.WaitGroup
	for range 6 {
		network := block(nn.Shape{1, 6, 6, 16}).Build(t, true)
		plan := network.Load(t, backend)
		want := network.Run(t, plan)
		group.Go(func() {
			for range 10 {
				if err := errors.Join(plan.Run(0), plan.Run(1)); err != nil || distance(plan.Tensor(network.Stages[1][0]).Data, want[1].Data) > 1e-5 {
					t.Errorf("the result changed, or: %v", err)
				}
			}
		})
	}
	group.Wait()
}

func TestOneBackEndClosesWhileAnotherCaptures(t *testing.T) {
	search := cudatest.Search(t)
	old, err := Open(Options{Search: search})
	must(t, err)
	p := block(nn.Shape{1, 4, 6, 16}).Build(t, false).Load(t, open(t, Options{Search: search})).(*plan)
	must(t, p.Run(0))
	closed, r := make(chan error, 1), p.recordings[0]
	r.launches = append(r.launches, func() error {
		go func() { closed <- old.Close() }()
		for len(closed) == 0 && captures.TryRLock() { // until it is done, or waits
			captures.RUnlock()
			runtime.Gosched()
		}
		return nil
	})
	must(t, errors.Join(p.Run(0), <-closed))
}

// The tests below make the mock misbehave.

func TestRefusedRoutesFallBack(t *testing.T) {
	mock := cudatest.NewMock(t)
	*mock.Setting("refuseFused"), *mock.Setting("refuseMatmul") = 1, 1
	routes, audit := auditor(t)
	runCases(t, open(t, Options{Search: mock.Search, Audit: audit}))
	if routes["cuBLASLt"]+routes["cuDNN, fused"] != 0 {
		t.Errorf("took the routes %v", routes)
	}
}

func TestAuditNamesTheWrongStep(t *testing.T) {
	mock := cudatest.NewMock(t)
	*mock.Setting("wrongFused") = 1
	plan := block(nn.Shape{1, 4, 6, 16}).Build(t, false).Load(t, open(t, Options{Search: mock.Search, Audit: func(StepReport) {}}))
	requireError(t, plan.Run(0), nil, "nn.Conv{Stride:1} of [1 4 6 16] [3 3 16 16] + bias + ReLU in half", "cuDNN, fused", "values are wrong")
}

func TestFaultsAreErrors(t *testing.T) {
	for _, goodRuns := range []int{0, 1, 2} {
		t.Run("", func(t *testing.T) {
			mock, network := cudatest.NewMock(t), block(nn.Shape{1, 4, 6, 16}).Build(t, false)
			backend := open(t, Options{Search: mock.Search})
			plan, err := engine.Load(backend, network.Graph, network.Stages...)
			must(t, err)
			must(t, plan.Resize(nn.Shape{1, 4, 6, 16}))
			for range goodRuns {
				network.Run(t, plan)
			}
			*mock.Setting("faultInFused") = 1
			err = plan.Run(0)
			requireError(t, err, engine.ErrDeviceFault, "CUDA_ERROR_ILLEGAL_ADDRESS")
			if goodRuns == 0 {
				requireError(t, err, nil, "nn.Conv", "cuDNN, fused")
			}
			requireError(t, plan.Run(0), engine.ErrDeviceFault)
			_, err = engine.Load(backend, network.Graph, network.Stages...)
			requireError(t, err, engine.ErrDeviceFault)
			requireError(t, plan.(engine.Sifter).Sift([][]engine.Entry{make([]engine.Entry, 1<<16)}, engine.Sieve{}), engine.ErrDeviceFault)
			requireError(t, plan.Close(), engine.ErrDeviceFault)
		})
	}
}

// The limits sweep through every allocation: the arena, the filter's scratch memory and each workspace.
func TestOutOfMemoryLeavesRoomForSmallerShapes(t *testing.T) {
	mock, small := cudatest.NewMock(t), nn.Shape{1, 2, 2, 16}
	network := block(small).Build(t, true)
	plan := network.Load(t, open(t, Options{Search: mock.Search}))
	want, failures := network.Run(t, plan), map[string]int{}
	for limit := *mock.Setting("deviceBytes") + 20_000; ; limit += 10_000 {
		*mock.Setting("memoryLimit") = limit
		where, err := "Resize", plan.Resize(nn.Shape{4, 12, 12, 16})
		for stage := 0; stage < 2 && err == nil; stage++ {
			where, err = "Run", plan.Run(stage)
		}
		if err == nil {
			break
		}
		requireError(t, err, engine.ErrOutOfMemory)
		failures[where]++
		must(t, plan.Resize(small))
		if got := network.Run(t, plan); distance(got[1].Data, want[1].Data) != 0 {
			t.Fatalf("the result changed after running out at %d bytes", limit)
		}
	}
	if len(failures) != 2 {
		t.Errorf("ran out of memory only in %v", failures)
	}
}

func TestGraphsAreKeptForRecentShapes(t *testing.T) {
	mock := cudatest.NewMock(t)
	p := block(nn.Shape{1, 1, 1, 16}).Build(t, false).Load(t, open(t, Options{Search: mock.Search})).(*plan)
	for width := 2; width < 2*maxSizings; width++ {
		for _, shape := range []nn.Shape{{1, 1, width, 16}, {1, 1, 1, 16}} {
			must(t, p.Resize(shape))
			must(t, p.Run(0))
		}
	}
	if launches := *mock.Setting("graphLaunches"); launches != 2*maxSizings-3 || len(p.sizings) != maxSizings {
		t.Errorf("%d graph launches, and %d sizes kept", launches, len(p.sizings))
	}
}
