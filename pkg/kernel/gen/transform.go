package main

import (
	"fmt"
	"math"
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// constantPool holds each weight of the Winograd matrices, and zero, as a whole vector.
type constantPool map[float32]operand.Mem

func newConstantPool() constantPool {
	pool, data := constantPool{}, GLOBL("winogradWeights", RODATA|NOPTR)
	for _, m := range winogradMatrices() {
		for _, weight := range slices.Concat(m.rows...) {
			if _, known := pool[weight]; known {
				continue
			}
			offset := 64 * len(pool)
			for lane := range 16 {
				DATA(offset+4*lane, operand.U32(math.Float32bits(weight)))
			}
			pool[weight] = data.Offset(offset)
		}
	}
	return pool
}

// transformer emits dst = m·src·mᵀ over squares of vectors: rows into a spill area, then its columns out. Strides are in bytes.
type transformer struct {
	target
	matrix
	pool    constantPool
	held    map[float32]reg.VecVirtual // weights that have a register
	sources []string
	spill   reg.Register
}

func newTransformer(t target, m matrix, pool constantPool, suffix string, sources ...string) *transformer {
	signature := "func(dst *float32, dstRow, dstCol, width int"
	for _, name := range sources {
		signature += fmt.Sprintf(", %[1]s *float32, %[1]sAt, %[1]sRow, %[1]sCol int, %[1]sPresent uint64", name)
	}
	function("winograd"+m.name+suffix+t.name, signature+")")
	x := &transformer{t, m, pool, map[float32]reg.VecVirtual{}, sources, GP64()}
	LEAQ(AllocLocal(len(sources)*len(m.rows)*len(m.rows[0])*t.bytes()+64).Offset(63), x.spill)
	ANDQ(operand.I8(-64), x.spill)
	if t.lanes == 16 { // which come with 32 registers
		for _, weight := range slices.Concat(m.rows...) {
			if x.held[weight] == nil && weight != 0 && weight != 1 && weight != -1 {
				x.held[weight] = t.load(pool[weight])
			}
		}
	}
	return x
}

func (x *transformer) weight(w float32) operand.Op {
	if v, ok := x.held[w]; ok {
		return v
	}
	return x.pool[w]
}

// sum emits Σ weights[i]·values[i].
func (x *transformer) sum(weights []float32, values []reg.VecVirtual) reg.VecVirtual {
	// Starting from a term of weight one saves an instruction.
	first, sum := slices.Index(weights, 1), x.vector()
	if first >= 0 {
		VMOVAPS(values[first], sum)
	} else {
		first = slices.IndexFunc(weights, func(w float32) bool { return w != 0 })
		VMULPS(x.weight(weights[first]), values[first], sum)
	}
	for i, weight := range weights {
		switch {
		case i == first || weight == 0:
		case weight == 1:
			VADDPS(values[i], sum, sum)
		default:
			VFMADD231PS(x.weight(weight), values[i], sum)
		}
	}
	return sum
}

// butterfly emits a + b and a − b.
func (x *transformer) butterfly(a, b reg.VecVirtual) (sum, difference reg.VecVirtual) {
	sum, difference = x.vector(), x.vector()
	VADDPS(b, a, sum)
	VSUBPS(b, a, difference)
	return sum, difference
}

// everyOther keeps the weights at even or at odd places.
func everyOther(weights []float32, parity int) []float32 {
	kept := make([]float32, len(weights))
	for i := parity; i < len(weights); i += 2 {
		kept[i] = weights[i]
	}
	return kept
}

// apply emits m·values. Points 1 and 2, and points 3 and 4, differ only in sign, so they share their even and odd parts.
func (x *transformer) apply(values []reg.VecVirtual) []reg.VecVirtual {
	out := make([]reg.VecVirtual, len(x.rows))
	if len(x.rows) == 6 { // a row for each point
		out[0], out[5] = x.sum(x.rows[0], values), x.sum(x.rows[5], values)
		for _, i := range []int{1, 3} {
			out[i], out[i+1] = x.butterfly(x.sum(everyOther(x.rows[i], 0), values), x.sum(everyOther(x.rows[i], 1), values))
		}
		return out
	}
	var parts [2][2]reg.VecVirtual
	for i, point := range []int{1, 3} {
		parts[0][i], parts[1][i] = x.butterfly(values[point], values[point+1])
	}
	for i, row := range x.rows {
		out[i] = x.sum([]float32{row[0], row[5], row[1], row[3]}, []reg.VecVirtual{values[0], values[5], parts[i%2][0], parts[i%2][1]})
	}
	return out
}

func (x *transformer) spilled(source, i, j int) operand.Mem {
	return operand.Mem{Base: x.spill, Disp: ((source*len(x.rows[0])+i)*len(x.rows) + j) * x.bytes()}
}

// spillRows transforms the rows of a source. A vector that is not present is read from the pool's zeros.
func (x *transformer) spillRows(source int, at reg.Register) {
	name := x.sources[source]
	row, col, present, zeros := avoarg.Argument(name), avoarg.Argument(name+"Col"), avoarg.Argument(name+"Present"), GP64()
	ADDQ(avoarg.Slot(name+"At"), row)
	LEAQ(element(row, at), row)
	LEAQ(x.pool[0], zeros)
	values := make([]reg.VecVirtual, len(x.rows[0]))
	for i := range values {
		p := avoarg.CopyOf(row)
		for j := range values {
			from := avoarg.CopyOf(p)
			BTQ(operand.U8(8*i+j), present)
			CMOVQCC(zeros, from)
			values[j] = x.load(operand.Mem{Base: from})
			ADDQ(col, p)
		}
		for j, v := range x.apply(values) {
			VMOVAPS(v, x.spilled(source, i, j))
		}
		ADDQ(avoarg.Slot(name+"Row"), row)
	}
}

// run emits the loop over the width. Result makes what is stored, of valueBytes a lane, from the sources' results.
func (x *transformer) run(valueBytes uint8, result func(of []reg.VecVirtual) reg.VecVirtual) {
	at := GP64()
	XORQ(at, at)
	Label("vector")
	for source := range x.sources {
		x.spillRows(source, at)
	}
	column, dstRow := avoarg.Argument("dst"), avoarg.Argument("dstRow")
	LEAQ(operand.Mem{Base: column, Index: at, Scale: valueBytes}, column)
	for j := range x.rows {
		results := make([][]reg.VecVirtual, len(x.rows))
		for source := range x.sources {
			values := make([]reg.VecVirtual, len(x.rows[0]))
			for i := range values {
				values[i] = x.load(x.spilled(source, i, j))
			}
			for i, v := range x.apply(values) {
				results[i] = append(results[i], v)
			}
		}
		p := avoarg.CopyOf(column)
		for _, of := range results {
			VMOVUPS(result(of), operand.Mem{Base: p})
			ADDQ(dstRow, p)
		}
		ADDQ(avoarg.Slot("dstCol"), column)
	}
	ADDQ(operand.U8(x.lanes), at)
	CMPQ(at, avoarg.Slot("width"))
	JL(operand.LabelRef("vector"))
	finish()
}

func transform(t target, m matrix, pool constantPool) {
	newTransformer(t, m, pool, "F32", "src").run(4, func(of []reg.VecVirtual) reg.VecVirtual { return of[0] })
}

func transformNarrow(t target, m matrix, pool constantPool) {
	newTransformer(t, m, pool, "NarrowBF16", "src").run(2, func(of []reg.VecVirtual) reg.VecVirtual { return narrowed(of[0]) })
}

func (p pairer) transformPair(t target, m matrix, pool constantPool) {
	x := newTransformer(t, m, pool, "PairBF16", "first", "second")
	order := t.load(p.order)
	x.run(4, func(of []reg.VecVirtual) reg.VecVirtual { return pair(of[0], of[1], order) })
}
