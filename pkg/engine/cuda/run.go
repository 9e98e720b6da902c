package cuda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// task is a step or a transfer, with the ways of doing it, best first.
type task struct {
	name   string
	routes []route
	step   *engine.Step // nil for a transfer
}

// route is one way of doing a task. A library may refuse it, when it is prepared or at its first launch.
type route struct {
	name    string
	prepare func() (launch, error)
}

// ownKernel names a route that calls no library.
const ownKernel = "kernel"

func kernelRoute(l launch) []route {
	return []route{{ownKernel, func() (launch, error) { return l, nil }}}
}

func transfer(name string, l launch) task { return task{name: name, routes: kernelRoute(l)} }

// recording is a stage at one size: the launches that worked, and from its second run on, their graph.
type recording struct {
	launches []launch
	graph    nvidia.GraphExec
}

func (p *plan) Run(stage int) error {
	if p.sizing == nil {
		return engine.ErrNotSized
	}
	uploads := p.uploads(stage)
	for _, slot := range uploads {
		copy(p.mirrors[slot], p.program.Slots[slot].Weight.Data)
	}
	return p.attempt(func() error {
		return p.play(stage, func() (tasks []task) {
			for _, slot := range uploads {
				tasks = append(tasks, transfer(fmt.Sprint("upload ", p.shapes[slot]), p.upload(p.addresses[slot], p.mirrors[slot])))
			}
			tasks = append(tasks, p.stepTasks(stage)...)
			for _, slot := range p.outputs(stage) {
				tasks = append(tasks, transfer(fmt.Sprint("download ", p.shapes[slot]), p.download(p.mirrors[slot], p.addresses[slot])))
			}
			return tasks
		})
	})
}

// uploads lists the inputs, seeds and variables that a stage is the first to read.
func (p *plan) uploads(stage int) (slots []engine.Slot) {
	seen := make([]bool, len(p.program.Slots))
	for i, steps := range p.program.Stages[:stage+1] {
		for _, step := range steps {
			for _, slot := range step.Reads() {
				if source := p.program.Slots[slot].Source; i == stage && !seen[slot] && (source == engine.Fed || source == engine.Variable) {
					slots = append(slots, slot)
				}
				seen[slot] = true
			}
		}
	}
	return slots
}

// outputs lists the results that a stage computes for the caller.
func (p *plan) outputs(stage int) (slots []engine.Slot) {
	for _, step := range p.program.Stages[stage] {
		if p.program.Slots[step.Out].Output {
			slots = append(slots, step.Out)
		}
	}
	return slots
}

func (p *plan) stepTasks(stage int) (tasks []task) {
	watched := map[engine.Slot]bool{engine.NoSlot: true}
	for _, step := range p.program.Stages[stage] {
		// The libraries' ReLU turns a NaN into zero, so an overflow that reached one would pass for an empty scene.
		if _, conv := step.Op.(nn.Conv); conv && step.ReLU && step.Bias != engine.NoSlot {
			for _, slot := range []engine.Slot{step.In[0], step.Addend} {
				if !watched[slot] {
					watched[slot] = true
					tasks = append(tasks, transfer(fmt.Sprint("watch ", p.shapes[slot]), p.watch(slot)))
				}
			}
		}
		tasks = append(tasks, task{p.describe(step), p.routes(step), &step})
	}
	return tasks
}

func (p *plan) describe(step engine.Step) string {
	text := fmt.Sprintf("%T%+v of", step.Op, step.Op)
	for _, slot := range step.In {
		text += fmt.Sprint(" ", p.shapes[slot])
	}
	for _, fused := range []struct {
		present bool
		name    string
	}{{step.Bias != engine.NoSlot, "bias"}, {step.Addend != engine.NoSlot, "addend"}, {step.AddendScale != engine.NoSlot, "its scale"}, {step.ReLU, "ReLU"}} {
		if fused.present {
			text += " + " + fused.name
		}
	}
	return text + " in " + p.precision.name
}

// play runs a list of tasks, which key identifies within the current sizing. The first run goes task by task:
// that names a task that fails, and lets the libraries load and compile what they need, which a capture might not allow.
func (p *plan) play(key int, list func() []task) error {
	r := p.recordings[key]
	if r == nil {
		tasks := slices.Concat([]task{transfer("start", p.sendControl)}, list(), []task{transfer("finish", p.fetchControl)})
		r = new(recording)
		for _, t := range tasks {
			l, err := p.rehearse(t)
			if err != nil {
				return fmt.Errorf("%s: %w", t.name, err)
			}
			r.launches = append(r.launches, l)
		}
		if p.report == nil {
			p.recordings[key] = r
		}
		return p.checkFinite()
	}
	if r.graph == 0 {
		if err := p.capture(r); err != nil {
			return fmt.Errorf("capture a CUDA graph: %w", err)
		}
	}
	if err := p.driver.LaunchGraph(r.graph, p.stream); err != nil {
		return err
	}
	return sequence(p.wait, p.checkFinite)()
}

// rehearse does a task by the first route that works.
func (p *plan) rehearse(t task) (launch, error) {
	var refusals error
	for _, r := range t.routes {
		l, err := r.prepare()
		if err == nil {
			err = l()
		}
		if fault := p.wait(); fault != nil {
			return nil, fmt.Errorf("by %s: %w", r.name, errors.Join(err, fault))
		}
		if err == nil {
			return l, p.audit(t, r.name, refusals)
		}
		refusals = errors.Join(refusals, fmt.Errorf("by %s: %w", r.name, classify(err)))
		if errors.Is(refusals, engine.ErrOutOfMemory) {
			break
		}
	}
	return nil, refusals
}

func (p *plan) capture(r *recording) error {
	captures.RLock()
	defer captures.RUnlock()
	if err := p.driver.BeginCapture(p.stream, nvidia.CaptureRelaxed); err != nil {
		return err
	}
	failure := sequence(r.launches...)()
	var temporary resources
	graph, err := create(&temporary, func(g *nvidia.Graph) error { return p.driver.EndCapture(p.stream, g) }, p.driver.DestroyGraph)
	if err = errors.Join(failure, err); err == nil {
		r.graph, err = create(&p.held, func(e *nvidia.GraphExec) error { return p.driver.Instantiate(e, graph, 0) }, p.driver.DestroyExec)
	}
	return errors.Join(err, temporary.release())
}
