package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const tileRows = 6

// gemm emits a kernel for m rows of a strip of C that is the given number of vectors wide. Strides are in bytes.
// Rows past m alias the last one, so a short tile needs no code of its own and touches nothing outside.
func gemm(t target, vectors int) {
	function(fmt.Sprintf("gemmF32Tile%dx%d%s", tileRows, vectors*t.lanes, t.name),
		"func(a, b, c, bias, addend *float32, m, k, aRow, aCol, bRow, cRow int, floor float32)")
	firstRow := GP64()
	XORQ(firstRow, firstRow)
	rowPointer := func(base, stride string, row int) reg.GPVirtual {
		p, last := GP64(), copyOf(slot("m"))
		DECQ(last)
		LEAQ(operand.Mem{Base: firstRow, Disp: row}, p)
		CMPQ(p, last)
		CMOVQGT(last, p)
		IMULQ(slot(stride), p)
		ADDQ(slot(base), p)
		return p
	}
	sums := make([][]reg.VecVirtual, tileRows)
	eachSum := func(base string, do func(sum reg.VecVirtual, at operand.Mem)) {
		for row := range sums {
			p := rowPointer(base, "cRow", row)
			for v, sum := range sums[row] {
				do(sum, operand.Mem{Base: p, Disp: v * t.bytes()})
			}
		}
	}

	Label("tile")
	for row := range sums {
		for range vectors {
			sums[row] = append(sums[row], t.zero())
		}
	}
	rows := make([]reg.GPVirtual, tileRows)
	for row := range rows {
		rows[row] = rowPointer("a", "aRow", row)
	}
	b, left, aCol, bRow, column := argument("b"), argument("k"), argument("aCol"), argument("bRow"), GP64()
	XORQ(column, column)

	Label("depth")
	weights := make([]reg.VecVirtual, vectors)
	for v := range weights {
		weights[v] = t.load(operand.Mem{Base: b, Disp: v * t.bytes()})
	}
	for row, p := range rows {
		a := t.vector()
		VBROADCASTSS(operand.Mem{Base: p, Index: column, Scale: 1}, a)
		for v, w := range weights {
			VFMADD231PS(w, a, sums[row][v])
		}
	}
	ADDQ(aCol, column)
	ADDQ(bRow, b)
	DECQ(left)
	JNZ(operand.LabelRef("depth"))

	bias := argument("bias")
	TESTQ(bias, bias)
	JZ(operand.LabelRef("addend"))
	for v := range vectors {
		shift := t.load(operand.Mem{Base: bias, Disp: v * t.bytes()})
		for row := range sums {
			VADDPS(shift, sums[row][v], sums[row][v])
		}
	}
	Label("addend")
	CMPQ(slot("addend"), operand.Imm(0))
	JE(operand.LabelRef("store"))
	eachSum("addend", func(sum reg.VecVirtual, at operand.Mem) { VADDPS(at, sum, sum) })
	Label("store")
	floor := t.broadcast("floor")
	eachSum("c", func(sum reg.VecVirtual, at operand.Mem) {
		raise(sum, floor)
		VMOVUPS(sum, at)
	})
	ADDQ(operand.Imm(tileRows), firstRow)
	CMPQ(firstRow, slot("m"))
	JL(operand.LabelRef("tile"))
	finish()
}

// raise sets v to max(v, floor). VMAXPS returns its first operand here when either is a NaN, so a NaN is not hidden.
func raise(v, floor reg.VecVirtual) { VMAXPS(v, floor, v) }
