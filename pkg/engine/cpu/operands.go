package cpu

import (
	"github.com/sparsight/sparsight/pkg/kernel"
	"github.com/sparsight/sparsight/pkg/parallel"
)

// form is how the operands of a matrix product are held: as float32s, or as pairs of bfloat16s along the summed dimension.
type form struct{ paired bool }

// words is the room that n values of the summed dimension take.
func (f form) words(n int) int {
	if f.paired {
		return (n + 1) / 2
	}
	return n
}

// leftOperand returns rows in the plan's form.
func (p *plan) leftOperand(scratch *buffer, rows []float32) []float32 {
	if !p.paired {
		return rows
	}
	pairs := scratch.sized(len(rows) / 2)
	parallel.Spans(p.threads, len(rows), 4096*kernel.Lanes, func(_, start, end int) { p.kernels.Narrow(pairs[start/2:], rows[start:end]) })
	return pairs
}

// rightOperand returns a matrix in the plan's form.
func (p *plan) rightOperand(scratch *buffer, matrix []float32, width int) []float32 {
	if !p.paired {
		return matrix
	}
	pairs := scratch.sized(p.words(len(matrix)/width) * width)
	p.kernels.PairRows(pairs, width, matrix, width)
	return pairs
}
