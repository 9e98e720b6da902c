package bench

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/detect"
	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/onnx"
)

// gpuComparisons have the goals for an H100.
func gpuComparisons(cores int) []comparison {
	pictures := pictureSet{usual, usualSide}
	lone, busy := ours(settings{Job: detectFrame, Via: viaGo}), ours(settings{Job: detectFrame, Via: viaGRPC, Callers: 64})
	lone.limit, busy.rate = 2*time.Millisecond, 2000
	all := []comparison{{GPU, pictures, cores, []contender{lone, busy}}}
	for _, batch := range []int{1, 16} {
		peer := func(way string, captured bool) contender {
			return contender{
				name: fmt.Sprintf("PyTorch, %s, batch %d", way, batch), script: "bench_torch_network.py",
				Job: siftBatch, Batch: batch, Captured: captured,
			}
		}
		eager, captured := peer("eager", false), peer("CUDA graph", true)
		network := ours(settings{Job: siftBatch, Via: viaGo, Batch: batch}).aims(2, eager).aims(1, captured)
		all = append(all, comparison{GPU, pictures, cores, []contender{network, eager, captured}})
	}
	return all
}

// crowding has all the callers go round the frames for a while, and shares out the time until the last is answered.
func (s spec) crowding(call func(data []byte) (pass, error)) (op operation, err error) {
	const length = 2 * time.Second
	frames := make([][]byte, len(s.Pictures))
	for i, p := range s.Pictures {
		if frames[i], err = os.ReadFile(s.source(p)); err != nil {
			return op, err
		}
	}
	return operation{inputs: 1, run: func(int) (pass, error) {
		var (
			callers        errgroup.Group
			calls, objects atomic.Int64
		)
		start := time.Now()
		for range s.Callers {
			callers.Go(func() error {
				for more := true; more; more = time.Since(start) < length {
					done, err := call(frames[int(calls.Add(1))%len(frames)])
					if err != nil {
						return err
					}
					objects.Add(int64(done.Objects))
				}
				return nil
			})
		}
		err := callers.Wait()
		count := float64(calls.Load())
		return pass{Seconds: time.Since(start).Seconds() / count, Objects: float64(objects.Load()) / count}, err
	}}, nil
}

// sifting times the network as the detector runs it on a GPU, with the transfers both ways.
func sifting(s spec, backend engine.Backend) (op operation, err error) {
	m, err := model.LoadOrDefault(s.Model)
	if err != nil {
		return op, err
	}
	network, sifter, err := loadSifter(m, backend)
	if err != nil {
		return op, err
	}
	images := make([][]engine.Entry, max(s.Batch, len(s.Pictures)))
	for i := range images {
		if images[i], err = readEntries(m, s.Pictures[i%len(s.Pictures)]); err != nil {
			return op, err
		}
	}
	const least = detect.DefaultMinScore * box.VoterShare
	sieve := engine.Sieve{FirstChannel: model.FirstLogit, Channels: len(m.Classes), Least: float32(math.Log(least / (1 - least)))}
	return operation{inputs: len(images) / s.Batch, run: func(input int) (pass, error) {
		start := time.Now()
		if err := sifter.Sift(images[input*s.Batch:][:s.Batch], sieve); err != nil {
			return pass{}, err
		}
		for _, level := range network.Levels {
			sifter.Hits(level)
		}
		return pass{Seconds: time.Since(start).Seconds() / float64(s.Batch)}, nil
	}}, sifter.Resize(m.InputShape(s.Batch, s.Pictures[0].Width, s.Pictures[0].Height))
}

func loadSifter(m *model.Model, backend engine.Backend) (model.Network, engine.Sifter, error) {
	network, err := m.Build(nn.NewGraph(m.Weights))
	if err != nil {
		return network, nil, err
	}
	program, err := engine.Compile(network.Graph, network.Levels)
	if err != nil {
		return network, nil, err
	}
	if m.Calibration != nil {
		program.Numbers, program.Ranges, program.Sparse = engine.Int8, m.Calibration.Ranges, true
	}
	plan, err := backend.Load(program)
	sifter, sifts := plan.(engine.Sifter)
	if err == nil && !sifts {
		err = errors.New("on the CPU, the gpu suite needs a model that runs in int8")
	}
	return network, sifter, err
}

func readEntries(m *model.Model, p picture) (entries []engine.Entry, err error) {
	f, err := frame.ReadFile(p.frame(""))
	if err != nil {
		return nil, err
	}
	input, err := onnx.Input(m, f)
	for i, value := range input.Data {
		if value != 0 {
			entries = append(entries, engine.Entry{Index: uint32(i), Value: value})
		}
	}
	return entries, err
}
