package sampler

import (
	"image"
	"math"
	"sync"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// runner runs a sampler's network on the CPU. It is safe for concurrent use: each call borrows a plan.
type runner struct {
	program       *engine.Program
	input, output nn.Value

	mutex sync.Mutex
	idle  map[int][]engine.Plan // by threads
}

func newRunner(graph *nn.Graph, input, output nn.Value, ranges engine.Ranges) (*runner, error) {
	program, err := engine.Compile(graph, []nn.Value{output})
	if err == nil && ranges != nil {
		program.Numbers, program.Ranges = engine.Int8, ranges
	}
	return &runner{program: program, input: input, output: output, idle: map[int][]engine.Plan{}}, err
}

// run has fill write an input of the given shape, and shows the output to read.
func (r *runner) run(shape nn.Shape, threads int, fill, read func(nn.Tensor)) error {
	plan, err := r.borrow(threads)
	if err != nil {
		return err
	}
	defer r.giveBack(plan, threads)
	if err := plan.Resize(shape); err != nil {
		return err
	}
	fill(plan.Tensor(r.input))
	if err := plan.Run(0); err != nil {
		return err
	}
	read(plan.Tensor(r.output))
	return nil
}

func (r *runner) borrow(threads int) (engine.Plan, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if idle := r.idle[threads]; len(idle) > 0 {
		r.idle[threads] = idle[:len(idle)-1]
		return idle[len(idle)-1], nil
	}
	return cpu.New(threads).Load(r.program)
}

func (r *runner) giveBack(plan engine.Plan, threads int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.idle[threads] = append(r.idle[threads], plan)
}

type grader struct{ *runner }

// Grader compiles the sampler, with its weights as they are now, for an encoder.
func (l *Learned) Grader() (frame.Grader, error) {
	graph := nn.NewGraph(l.Weights)
	input, output := l.Build(graph)
	r, err := newRunner(graph, input, output, l.Ranges)
	return grader{r}, err
}

func (grader) Reads() [3]int { return Reads() }

func (g grader) Grade(grades []uint8, lowest []float32, blocks image.Point, threads int) error {
	fill := func(input nn.Tensor) {
		given, padded := blocks.X*input.Shape.Channels(), input.Shape[2]*input.Shape.Channels()
		for row := range blocks.Y {
			line := input.Data[row*padded:][:padded]
			clear(line[copy(line, lowest[row*given:][:given]):])
		}
		clear(input.Data[blocks.Y*padded:])
	}
	return g.run(InputShape(1, blocks.X, blocks.Y), threads, fill, func(verdicts nn.Tensor) {
		Round(grades, verdicts, 0, sampling.Grid(blocks.X*BlockSize, blocks.Y*BlockSize, RegionSize))
	})
}

// Round turns the verdicts on one image of a batch into grades for its regions.
// A region takes a neighbour's grade where that is nearly as good, since a smooth map costs fewer bytes.
func Round(grades []uint8, verdicts nn.Tensor, item int, regions image.Point) {
	const nearEnough = 0.7
	for i := range regions.X * regions.Y {
		row, col := i/regions.X, i%regions.X
		grade := float64(Verdict(verdicts.Pixel(item, row, col)).Grade())
		if !(grade > 0) { // a NaN too: spending bytes is the safe way to be wrong
			grade = 0
		}
		grade = min(grade, frame.Grades-1)
		switch {
		case col > 0 && math.Abs(grade-float64(grades[i-1])) < nearEnough:
			grades[i] = grades[i-1]
		case row > 0 && math.Abs(grade-float64(grades[i-regions.X])) < nearEnough:
			grades[i] = grades[i-regions.X]
		default:
			grades[i] = uint8(grade + 0.5)
		}
	}
}
