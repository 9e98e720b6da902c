package cuda

import (
	"cmp"
	"fmt"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// convolution describes y = x ∗ filter to cuDNN, for any of the three ops that relate them.
type convolution struct {
	x, y, bias nvidia.Tensor
	filter     nvidia.Filter
	conv       nvidia.Convolution
}

// describeConvolution keeps the descriptors for as long as the graphs: cuDNN may tie compiled kernels to them.
func (p *plan) describeConvolution(x, filter, y nn.Shape, stride int) (c convolution, err error) {
	dnn, kind := p.dnn, p.precision.dnnType
	tensor := func(d *nvidia.Tensor, s nn.Shape) launch {
		return func() (err error) {
			if *d, err = create(&p.held, dnn.CreateTensor, dnn.DestroyTensor); err != nil {
				return err
			}
			return dnn.SetTensor(*d, nvidia.NHWC, kind, int32(s[0]), int32(s[3]), int32(s[1]), int32(s[2]))
		}
	}
	if err := sequence(tensor(&c.x, x), tensor(&c.y, y), tensor(&c.bias, nn.Shape{1, 1, 1, y.Channels()}))(); err != nil {
		return c, err
	}
	if c.filter, err = create(&p.held, dnn.CreateFilter, dnn.DestroyFilter); err != nil {
		return c, err
	}
	if c.conv, err = create(&p.held, dnn.CreateConvolution, dnn.DestroyConvolution); err != nil {
		return c, err
	}
	side, step := int32(filter[0]), int32(stride)
	var n, channels, height, width int32
	if err := cmp.Or(
		dnn.SetFilter(c.filter, kind, nvidia.NHWC, int32(filter[3]), int32(filter[2]), side, side),
		dnn.SetConvolution(c.conv, side/2, side/2, step, step, 1, 1, nvidia.CrossCorrelation, nvidia.DNNFloat),
		dnn.SetMath(c.conv, p.precision.dnnMath),
		dnn.OutputShape(c.conv, c.x, c.filter, &n, &channels, &height, &width),
	); err != nil {
		return c, err
	}
	if theirs := (nn.Shape{int(n), int(height), int(width), int(channels)}); theirs != y {
		return c, fmt.Errorf("cuDNN makes the output %v, not %v", theirs, y)
	}
	return c, nil
}

// dnnCall is a convolution by one of cuDNN's algorithms.
type dnnCall struct {
	measure func(c convolution, bytes *uintptr) error
	run     func(c convolution, filter, workspace nvidia.Address, bytes uintptr) error
}

// prepareCall returns the call as a launch. Filter is the address of the filter, or its gradient, in cuDNN's order.
func (p *plan) prepareCall(c convolution, filter nvidia.Address, call dnnCall) (launch, error) {
	var bytes uintptr
	if err := call.measure(c, &bytes); err != nil {
		return nil, err
	}
	workspace, err := p.reserve(&p.memory.workspace, int(bytes))
	return func() error { return call.run(c, filter, workspace, bytes) }, err
}

// orderFilter returns a filter in the libraries' order, and what puts it there.
func (p *plan) orderFilter(slot engine.Slot) (nvidia.Address, launch, error) {
	if packed, ok := p.packed[slot]; ok {
		return packed, sequence(), nil
	}
	shape := p.shapes[slot]
	scratch, err := p.reserve(&p.memory.filter, shape.Size()*p.precision.valueBytes)
	return scratch, p.transpose(scratch, p.at(slot), shape.Pixels(), shape.Channels()), err
}

// filterRoute is a cuDNN call that reads the filter, followed by another launch.
func (p *plan) filterRoute(name string, x, filter, y engine.Slot, stride int, call dnnCall, after launch) route {
	return route{name, func() (launch, error) {
		c, err := p.describeConvolution(p.shapes[x], p.shapes[filter], p.shapes[y], stride)
		if err != nil {
			return nil, err
		}
		ordered, order, err := p.orderFilter(filter)
		if err != nil {
			return nil, err
		}
		convolve, err := p.prepareCall(c, ordered, call)
		return sequence(order, convolve, after), err
	}}
}

// addendTerm returns the tensor that a library adds to its product, and the factor on it.
func (p *plan) addendTerm(step engine.Step) (nvidia.Address, *float32) {
	if step.Addend == engine.NoSlot {
		return p.at(step.Out), new(float32(0))
	}
	return p.at(step.Addend), new(float32(1))
}

func (p *plan) convRoutes(step engine.Step, stride int) (routes []route) {
	if p.shapes[step.In[1]][0] == 1 && stride == 1 {
		routes = append(routes, route{"cuBLASLt", func() (launch, error) { return p.matmul(step) }})
	}
	if step.Bias != engine.NoSlot {
		routes = append(routes, route{"cuDNN, fused", func() (launch, error) { return p.fusedConv(step, stride) }})
	}
	x, y := p.at(step.In[0]), p.at(step.Out)
	for _, algo := range []nvidia.ForwardAlgo{nvidia.PrecomputedGEMM, nvidia.ImplicitGEMM} {
		call := dnnCall{p.measureForward(algo), func(c convolution, filter, workspace nvidia.Address, bytes uintptr) error {
			return p.dnn.Forward(p.dnnHandle, new(float32(1)), c.x, x, c.filter, filter, c.conv, algo, workspace, bytes, new(float32(0)), c.y, y)
		}}
		routes = append(routes, p.filterRoute(algoName(algo), step.In[0], step.In[1], step.Out, stride, call, p.epilogue(step)))
	}
	return routes
}

func algoName[Algo ~int32](algo Algo) string { return fmt.Sprint("cuDNN, algorithm ", algo) }

func (p *plan) measureForward(algo nvidia.ForwardAlgo) func(convolution, *uintptr) error {
	return func(c convolution, bytes *uintptr) error {
		return p.dnn.ForwardWorkspace(p.dnnHandle, c.x, c.filter, c.conv, c.y, algo, bytes)
	}
}

func (p *plan) fusedConv(step engine.Step, stride int) (launch, error) {
	const algo = nvidia.PrecomputedGEMM // the only one that cuDNN fuses without a ReLU
	activation, err := create(&p.held, p.dnn.CreateActivation, p.dnn.DestroyActivation)
	if err != nil {
		return nil, err
	}
	mode := nvidia.ActivationIdentity
	if step.ReLU {
		mode = nvidia.ActivationReLU
	}
	if err := p.dnn.SetActivation(activation, mode, nvidia.DropNaN, 0); err != nil {
		return nil, err
	}
	x, bias, y := p.at(step.In[0]), p.at(step.Bias), p.at(step.Out)
	addend, addendScale := p.addendTerm(step)
	call := dnnCall{p.measureForward(algo), func(c convolution, filter, workspace nvidia.Address, bytes uintptr) error {
		return p.dnn.FusedForward(p.dnnHandle, new(float32(1)), c.x, x, c.filter, filter, c.conv, algo, workspace, bytes,
			addendScale, c.y, addend, c.bias, bias, activation, c.y, y)
	}}
	return p.filterRoute("", step.In[0], step.In[1], step.Out, stride, call, sequence()).prepare()
}

func (p *plan) inputGradRoutes(step engine.Step, stride int) (routes []route) {
	dy, dx := p.at(step.In[0]), p.at(step.Out)
	for _, algo := range []nvidia.DataAlgo{nvidia.DataOrdered, nvidia.DataAtomic} {
		call := dnnCall{
			func(c convolution, bytes *uintptr) error {
				return p.dnn.DataWorkspace(p.dnnHandle, c.filter, c.y, c.conv, c.x, algo, bytes)
			},
			func(c convolution, filter, workspace nvidia.Address, bytes uintptr) error {
				return p.dnn.BackwardData(p.dnnHandle, new(float32(1)), c.filter, filter, c.y, dy, c.conv, algo, workspace, bytes, new(float32(0)), c.x, dx)
			},
		}
		routes = append(routes, p.filterRoute(algoName(algo), step.Out, step.In[1], step.In[0], stride, call, p.epilogue(step)))
	}
	return routes
}

func (p *plan) filterGradRoutes(step engine.Step, stride int) (routes []route) {
	x, dy, shape := p.at(step.In[0]), p.at(step.In[1]), p.shapes[step.Out]
	for _, algo := range []nvidia.FilterAlgo{nvidia.FilterOrdered, nvidia.FilterAtomic} {
		call := dnnCall{
			func(c convolution, bytes *uintptr) error {
				return p.dnn.FilterWorkspace(p.dnnHandle, c.x, c.y, c.conv, c.filter, algo, bytes)
			},
			func(c convolution, dw, workspace nvidia.Address, bytes uintptr) error {
				return p.dnn.BackwardFilter(p.dnnHandle, new(float32(1)), c.x, x, c.y, dy, c.conv, algo, workspace, bytes, new(float32(0)), c.filter, dw)
			},
		}
		routes = append(routes, route{algoName(algo), func() (launch, error) {
			c, err := p.describeConvolution(p.shapes[step.In[0]], shape, p.shapes[step.In[1]], stride)
			if err != nil {
				return nil, err
			}
			dw, err := p.reserve(&p.memory.filter, shape.Size()*p.precision.valueBytes)
			if err != nil {
				return nil, err
			}
			convolve, err := p.prepareCall(c, dw, call)
			return sequence(convolve, p.transpose(p.at(step.Out), dw, shape.Channels(), shape.Pixels())), err
		}})
	}
	return routes
}
