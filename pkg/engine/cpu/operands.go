package cpu

import "github.com/sparsight/sparsight/pkg/kernel"

// The operands of a plan's matrix products are float32s or, if it is paired, pairs of bfloat16s along the summed dimension.

// words is the room that n values of the summed dimension take.
func (p *plan) words(n int) int {
	if p.paired {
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
	p.team.Spans(len(rows), 4096*kernel.Lanes, func(_, start, end int) { p.kernels.Narrow(pairs[start/2:], rows[start:end]) })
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
