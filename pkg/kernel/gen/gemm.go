package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

const tileRows, shortRows = 6, 4

// gemm emits a kernel for m rows of a strip of C that is the given number of vectors wide. Strides are in bytes.
// Its operands are "F32", or pairs of "BF16".
func gemm(t target, vectors int, operands string) {
	function(fmt.Sprintf("gemm%sTile%dx%d%s", operands, tileRows, vectors*t.lanes, t.name),
		"func(a, b, c, bias, addend *float32, m, k, aRow, aCol, bRow, cRow int, ahead *float32, aheadAt, aheadStep int, floor float32)")
	multiplyAdd := func(a, b, sum operand.Op) { VFMADD231PS(a, b, sum) }
	if operands == "BF16" {
		multiplyAdd = dotPairs
	}
	firstRow := GP64()
	XORQ(firstRow, firstRow)
	ahead := avoarg.Argument("ahead")
	ADDQ(avoarg.Slot("aheadAt"), ahead)
	Label("next")
	left := avoarg.CopyOf(avoarg.Slot("m"))
	SUBQ(firstRow, left)
	JLE(operand.LabelRef("done"))
	CMPQ(left, operand.Imm(shortRows))
	JLE(operand.LabelRef("short"))
	CMPQ(left, operand.Imm(2*shortRows))
	JE(operand.LabelRef("short"))
	gemmTile(t, tileRows, vectors, firstRow, ahead, multiplyAdd)
	Label("short")
	gemmTile(t, shortRows, vectors, firstRow, ahead, multiplyAdd)
	Label("done")
	finish()
}

// gemmTile emits one tile. Rows past m alias the last one, so they need no code of their own and touch nothing outside.
func gemmTile(t target, height, vectors int, firstRow, ahead reg.Register, multiplyAdd func(a, b, sum operand.Op)) {
	label := func(name string) string { return fmt.Sprint(name, height) }
	rowPointer := func(base, stride string, row int) reg.GPVirtual {
		p, last := GP64(), avoarg.CopyOf(avoarg.Slot("m"))
		DECQ(last)
		LEAQ(operand.Mem{Base: firstRow, Disp: row}, p)
		CMPQ(p, last)
		CMOVQGT(last, p)
		IMULQ(avoarg.Slot(stride), p)
		ADDQ(avoarg.Slot(base), p)
		return p
	}
	sums := make([][]reg.VecVirtual, height)
	eachSum := func(base string, do func(sum reg.VecVirtual, at operand.Mem)) {
		for row := range sums {
			p := rowPointer(base, "cRow", row)
			for v, sum := range sums[row] {
				do(sum, operand.Mem{Base: p, Disp: v * t.bytes()})
			}
		}
	}

	for row := range sums {
		for range vectors {
			sums[row] = append(sums[row], t.zero())
		}
	}
	rows := make([]reg.GPVirtual, height)
	for row := range rows {
		rows[row] = rowPointer("a", "aRow", row)
	}
	b, left, aCol, bRow, column := avoarg.Argument("b"), avoarg.Argument("k"), avoarg.Argument("aCol"), avoarg.Argument("bRow"), GP64()
	XORQ(column, column)

	Label(label("depth"))
	weights := make([]reg.VecVirtual, vectors)
	for v := range weights {
		weights[v] = t.load(operand.Mem{Base: b, Disp: v * t.bytes()})
	}
	for row, p := range rows {
		a := t.vector()
		VBROADCASTSS(operand.Mem{Base: p, Index: column, Scale: 1}, a)
		for v, w := range weights {
			multiplyAdd(w, a, sums[row][v])
		}
	}
	PREFETCHT1(operand.Mem{Base: ahead})
	ADDQ(avoarg.Slot("aheadStep"), ahead)
	ADDQ(aCol, column)
	ADDQ(bRow, b)
	DECQ(left)
	JNZ(operand.LabelRef(label("depth")))

	bias := avoarg.Argument("bias")
	TESTQ(bias, bias)
	JZ(operand.LabelRef(label("addend")))
	for v := range vectors {
		shift := t.load(operand.Mem{Base: bias, Disp: v * t.bytes()})
		for row := range sums {
			VADDPS(shift, sums[row][v], sums[row][v])
		}
	}
	Label(label("addend"))
	CMPQ(avoarg.Slot("addend"), operand.Imm(0))
	JE(operand.LabelRef(label("floor")))
	eachSum("addend", func(sum reg.VecVirtual, at operand.Mem) { VADDPS(at, sum, sum) })
	Label(label("floor"))
	CMPL(avoarg.Slot("floor"), operand.Imm(0))
	JNE(operand.LabelRef(label("store")))
	floor := t.zero()
	for _, sum := range slices.Concat(sums...) {
		raise(sum, floor)
	}
	Label(label("store"))
	eachSum("c", func(sum reg.VecVirtual, at operand.Mem) { VMOVUPS(sum, at) })
	ADDQ(operand.U8(height), firstRow)
	JMP(operand.LabelRef("next"))
}

// raise sets v to max(v, floor). VMAXPS returns its first operand here when either is a NaN, so a NaN is not hidden.
func raise(v, floor reg.VecVirtual) { VMAXPS(v, floor, v) }
