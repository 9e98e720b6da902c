package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// depthwise emits a kernel that takes the pixels in the largest tiles that fit. Strides and width are in bytes.
// Tiles of 3 and 5 are a filter's row, which is what a filter's gradient asks for.
func depthwise(t target) {
	function("depthwiseF32"+t.name,
		"func(out, x, w, bias *float32, pixels, rows, cols, width, outStep, xStep, xRow, xCol, wRow, wCol int, floor float32)")
	floor, step := t.broadcast("floor"), avoarg.Argument("xStep")
	thrice, half := GP64(), GP64()
	LEAQ(operand.Mem{Base: step, Index: step, Scale: 2}, thrice)
	for _, tile := range []int{8, 5, 4, 3, 1} {
		label := func(name string) operand.LabelRef { return operand.LabelRef(fmt.Sprint(name, tile)) }
		mark := func(name string) { Label(string(label(name))) }
		channel := GP64()
		atChannel := func(name string) reg.GPVirtual {
			p := avoarg.CopyOf(avoarg.Slot(name))
			ADDQ(channel, p)
			return p
		}
		mark("tile")
		CMPQ(avoarg.Slot("pixels"), operand.Imm(uint64(tile)))
		JL(label("smaller"))
		XORQ(channel, channel)

		mark("vector")
		sums, bias := make([]reg.VecVirtual, tile), atChannel("bias")
		for p := range sums {
			sums[p] = t.load(operand.Mem{Base: bias})
		}
		xRow, wRow, rows := atChannel("x"), atChannel("w"), avoarg.Argument("rows")
		mark("row")
		x, w, cols := avoarg.CopyOf(xRow), avoarg.CopyOf(wRow), avoarg.Argument("cols")
		mark("tap")
		weight := t.load(operand.Mem{Base: w})
		if tile > 4 {
			LEAQ(operand.Mem{Base: x, Index: step, Scale: 4}, half)
		}
		for p, sum := range sums {
			base := []reg.Register{x, half}[p/4]
			VFMADD231PS([]operand.Mem{
				{Base: base}, {Base: base, Index: step, Scale: 1}, {Base: base, Index: step, Scale: 2}, {Base: base, Index: thrice, Scale: 1},
			}[p%4], weight, sum)
		}
		ADDQ(avoarg.Slot("xCol"), x)
		ADDQ(avoarg.Slot("wCol"), w)
		DECQ(cols)
		JNZ(label("tap"))
		ADDQ(avoarg.Slot("xRow"), xRow)
		ADDQ(avoarg.Slot("wRow"), wRow)
		DECQ(rows)
		JNZ(label("row"))

		out := atChannel("out")
		for _, sum := range sums {
			raise(sum, floor)
			VMOVUPS(sum, operand.Mem{Base: out})
			ADDQ(avoarg.Slot("outStep"), out)
		}
		ADDQ(operand.Imm(uint64(t.bytes())), channel)
		CMPQ(channel, avoarg.Slot("width"))
		JL(label("vector"))

		for _, name := range []string{"out", "x"} {
			distance := avoarg.Argument(name + "Step")
			IMUL3Q(operand.Imm(uint64(tile)), distance, distance)
			ADDQ(distance, avoarg.Slot(name))
		}
		SUBQ(operand.Imm(uint64(tile)), avoarg.Slot("pixels"))
		JMP(label("tile"))
		mark("smaller")
	}
	finish()
}
