package train

import (
	"fmt"

	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// projectionPace slows Adam down for the projection, whose values are small and which every layer depends on.
const projectionPace = 0.02

// projectionLearner trains each channel's projection with the network. The gradient passes straight through the
// quantiser for the measurements that were sent. The rows stay orthonormal, so that a step keeps its meaning.
type projectionLearner struct {
	model      *model.Model
	projection *sampling.Projection // the working copy, which the optimisers write to
	optimisers [3]optimiser
}

func newProjectionLearner(m *model.Model) *projectionLearner {
	projection := m.Profile.Projection.Clone()
	l := &projectionLearner{model: m, projection: projection}
	for channel, rows := range projection.Counts() {
		shape := nn.Shape{1, 1, rows, projection.BlockSize * projection.BlockSize}
		l.optimisers[channel] = newOptimiser(&nn.Param{
			Name: fmt.Sprint("projection.", channel), Role: nn.Direct, Shape: shape, Data: projection.Rows[channel],
		})
	}
	return l
}

// update overwrites grad, the loss's gradient with respect to measurements.
func (l *projectionLearner) update(crops []crop, measurements, grad nn.Tensor, step int, pace float32) {
	for i, v := range measurements.Data {
		if v == 0 {
			grad.Data[i] = 0
		}
	}
	for channel, o := range l.optimisers {
		o.adam(l.gradient(crops, grad, channel), step, adamRate*projectionPace*pace)
		orthonormalise(o.param.Tensor)
	}
	l.model.Profile = profile.New(l.projection)
}

// gradient leaves out the first row, the block's mean, which the entropy coder predicts from its neighbours.
func (l *projectionLearner) gradient(crops []crop, grad nn.Tensor, channel int) []float32 {
	rows, reads := l.optimisers[channel].param, l.model.Architecture.Reads
	area, blocks, first := rows.Shape.Channels(), grad.Shape[1]*grad.Shape[2], 0
	for _, n := range reads[:channel] {
		first += n
	}
	sum, pixels := make([]float32, len(rows.Data)), make([]float32, blocks*area)
	for i := range crops {
		l.projection.Blocks(pixels, &crops[i].image, channel)
		kernel.Best().Multiply(&kernel.Product{
			M: max(0, reads[channel]-1), N: area, K: blocks,
			A: grad.Data[i*blocks*grad.Shape.Channels()+first+1:], ARow: 1, ACol: grad.Shape.Channels(),
			B: pixels, BRow: area, C: sum[area:], CRow: area, Addend: sum[area:],
		})
	}
	return sum
}

// orthonormalise is Gram-Schmidt to first order, which is enough for rows that a small step has just moved.
// Each row yields only to those before it, so their order of importance is kept.
func orthonormalise(matrix nn.Tensor) {
	rows, area := matrix.Shape[2], matrix.Shape[3]
	padded := (rows + kernel.Lanes - 1) / kernel.Lanes * kernel.Lanes
	before, transposed, gram := make([]float32, padded*area), make([]float32, padded*area), make([]float32, rows*padded)
	copy(before, matrix.Data)
	kernel.Transpose(transposed, before, padded, area)
	kernel.Best().Multiply(&kernel.Product{M: rows, N: padded, K: area, A: before, ARow: area, ACol: 1, B: transposed, BRow: padded, C: gram, CRow: padded})
	for i := range rows {
		row := gram[i*padded:][:padded]
		for j := range i {
			row[j] = -row[j]
		}
		row[i] = (3 - row[i]) / 2
		clear(row[i+1:])
	}
	kernel.Best().Multiply(&kernel.Product{M: rows, N: area, K: rows, A: gram, ARow: padded, ACol: 1, B: before, BRow: area, C: matrix.Data, CRow: area})
}
