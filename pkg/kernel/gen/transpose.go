package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// transpose emits a kernel that turns eight columns, of a multiple of eight rows, into eight rows. Strides are in bytes.
func transpose(t target) {
	function("transposeF32"+t.name, "func(dst, src *float32, rows, dstRow, srcRow int)")
	dst, src, left, dstRow, srcRow := avoarg.Argument("dst"), avoarg.Argument("src"), avoarg.Argument("rows"), avoarg.Argument("dstRow"), avoarg.Argument("srcRow")
	apply := func(op func(a, b, out operand.Op), a, b reg.VecVirtual) reg.VecVirtual {
		out := t.vector()
		op(b, a, out)
		return out
	}
	low := func(a, b, out operand.Op) { VPUNPCKLDQ(a, b, out) }
	high := func(a, b, out operand.Op) { VPUNPCKHDQ(a, b, out) }
	Label("square")
	var v [8]reg.VecVirtual
	for i := range v {
		v[i] = t.load(operand.Mem{Base: src})
		ADDQ(srcRow, src)
	}
	// Two perfect shuffles transpose each 4×4 quarter.
	for range 2 {
		for _, q := range [][]reg.VecVirtual{v[:4], v[4:]} {
			q[0], q[1], q[2], q[3] = apply(low, q[0], q[2]), apply(high, q[0], q[2]), apply(low, q[1], q[3]), apply(high, q[1], q[3])
		}
	}
	row := avoarg.CopyOf(dst)
	for _, halves := range []uint64{0x20, 0x31} {
		for i := range 4 {
			out := t.vector()
			VPERM2F128(operand.Imm(halves), v[i+4], v[i], out)
			VMOVUPS(out, operand.Mem{Base: row})
			ADDQ(dstRow, row)
		}
	}
	ADDQ(operand.U8(t.bytes()), dst)
	SUBQ(operand.U8(t.lanes), left)
	JG(operand.LabelRef("square"))
	finish()
}
