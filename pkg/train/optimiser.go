package train

import (
	"math"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/nn"
)

const (
	muonRate, muonMomentum, weightDecay = 0.015, 0.95, 0.07
	adamRate, adamBeta1, adamBeta2      = 0.004, 0.9, 0.99
	// usualStretch bounds the singular values that initialisation and weight decay give a filter.
	usualStretch = 1.5
	// statisticsRate is how fast running moments follow the batches'.
	statisticsRate = 0.02
)

// schedule is the share of the full learning rate: a short warm-up, then level, then down to zero over the last 70%.
func schedule(step, steps int) float32 {
	warmUp := min(100, float32(steps)/10)
	return min(1, float32(step+1)/warmUp, float32(steps-step)/(0.7*float32(steps)))
}

// optimiser updates one parameter: a hidden filter by Muon, anything else by Adam.
type optimiser struct {
	param *nn.Param
	// state is the gradient's running mean and, for Adam, its running mean square after that.
	state []float32
	haste float32 // multiplies the pace
}

func newOptimiser(param *nn.Param) optimiser {
	if param.Role == nn.HiddenFilter {
		return optimiser{param, make([]float32, len(param.Data)), 1}
	}
	return optimiser{param, make([]float32, 2*len(param.Data)), 1}
}

// update may overwrite grad.
func (o optimiser) update(grad []float32, step int, pace float32, scratch *[]float32) {
	if pace *= o.haste; o.param.Role == nn.HiddenFilter {
		o.muon(grad, muonRate*pace, scratch)
	} else {
		o.adam(grad, step, adamRate*pace)
	}
}

func (o optimiser) adam(grad []float32, step int, rate float32) {
	mean, square := o.state[:len(grad)], o.state[len(grad):]
	meanBias, squareBias := 1-math.Pow(adamBeta1, float64(step+1)), 1-math.Pow(adamBeta2, float64(step+1))
	for i, g := range grad {
		mean[i] += (1 - adamBeta1) * (g - mean[i])
		square[i] += (1 - adamBeta2) * (g*g - square[i])
		o.param.Data[i] -= rate * float32(float64(mean[i])/meanBias/(math.Sqrt(float64(square[i])/squareBias)+1e-10))
	}
}

// muon steps along the Nesterov momentum with its singular values brought near one.
func (o optimiser) muon(grad []float32, rate float32, scratch *[]float32) {
	rows, cols := o.param.Shape.Pixels(), o.param.Shape.Channels()
	mix(o.state, o.state, muonMomentum, grad, 1)
	mix(grad, o.state, muonMomentum, grad, 1)
	weights, scale := o.param.Data, -rate*float32(math.Sqrt(max(1, float64(cols)/float64(rows))))
	// Normalisation undoes a filter's size, so a large one, as from ImageNet, needs steps in proportion to learn at all.
	scale *= float32(max(1, math.Sqrt(squares(weights)/float64(cols))/usualStretch))
	mix(weights, weights, 1-rate*weightDecay, nil, 0)
	step := kernel.Product{M: rows, N: cols, ACol: 1, BRow: cols, C: weights, CRow: cols, Addend: weights}
	if cols > rows { // a transposition is far cheaper than the larger matrix
		work := sized(scratch, 4*rows*rows+len(grad))
		transposed := work[4*rows*rows:]
		kernel.Transpose(transposed, grad, rows, cols)
		whitener := whiten(transposed, cols, rows, work) // symmetric, so it serves from the left too
		mix(whitener, whitener, scale, nil, 0)
		step.K, step.A, step.ARow, step.B = rows, whitener, rows, grad
	} else {
		whitener := whiten(grad, rows, cols, sized(scratch, 4*cols*cols))
		mix(whitener, whitener, scale, nil, 0)
		step.K, step.A, step.ARow, step.B = cols, grad, cols, whitener
	}
	kernel.Best().Multiply(&step)
}

func sized(scratch *[]float32, n int) []float32 {
	if len(*scratch) < n {
		*scratch = make([]float32, n)
	}
	return (*scratch)[:n]
}

// whiten returns Q such that x·Q is x after five Newton-Schulz steps. It iterates on the small matrix xᵀx,
// which for a 3×3 filter takes under half the work of iterating on x. That squares the range of the singular values,
// which bfloat16 could not hold.
func whiten(x []float32, rows, cols int, scratch []float32) []float32 {
	const a, b, c, steps = 3.4445, -4.7750, 2.0315, 5
	size := cols * cols
	gram, q, factor, spare := scratch[:size], scratch[size:2*size], scratch[2*size:3*size], scratch[3*size:4*size]
	kernels := kernel.Best()
	product := func(out, left, right []float32) *kernel.Product {
		return &kernel.Product{M: cols, N: cols, K: cols, A: left, ARow: cols, ACol: 1, B: right, BRow: cols, C: out, CRow: cols}
	}
	const panel = 128 // rows of x that stay in the cache
	clear(gram)
	for row := 0; row < rows; row += panel {
		part := product(gram, x[row*cols:], x[row*cols:])
		part.K, part.ARow, part.ACol, part.Addend = min(panel, rows-row), 1, cols, gram
		kernels.MultiplySymmetric(part)
	}
	trace := 1e-30
	for i := range cols {
		trace += float64(gram[i*cols+i])
	}
	mix(gram, gram, float32(1/trace), nil, 0)
	for step := range steps {
		kernels.MultiplySymmetric(product(factor, gram, gram))
		mix(factor, factor, c, gram, b)
		for i := range cols {
			factor[i*cols+i] += a
		}
		if step == 0 {
			mix(q, factor, float32(1/math.Sqrt(trace)), nil, 0)
		} else {
			kernels.Multiply(product(spare, q, factor)) // rounding has left these two too far from commuting
			q, spare = spare, q
		}
		if step < steps-1 {
			kernels.MultiplySymmetric(product(spare, factor, gram))
			kernels.MultiplySymmetric(product(gram, spare, factor))
		}
	}
	return q
}

// mix sets out = x·xScale + y·yScale. Y may be nil.
func mix(out, x []float32, xScale float32, y []float32, yScale float32) {
	var xScales, yScales, zeros [kernel.Lanes]float32
	for i := range xScales {
		xScales[i], yScales[i] = xScale, yScale
	}
	kernel.Best().Blend(&kernel.Blend{Out: out, X: x, Y: y, XScale: xScales[:], YScale: yScales[:], Shift: zeros[:]})
}
