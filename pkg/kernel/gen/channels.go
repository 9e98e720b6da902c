package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

func element(base, index reg.Register) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: 4}
}

// eachChannelVector loops over the "values" argument a vector at a time, tracking the position within "channels".
func eachChannelVector(t target, name string, body func(at, channel reg.Register)) {
	values, channels, at, channel := avoarg.Argument("values"), avoarg.Argument("channels"), GP64(), GP64()
	XORQ(at, at)
	Label(name + "Pixel")
	XORQ(channel, channel)
	Label(name + "Vector")
	body(at, channel)
	ADDQ(operand.U8(t.lanes), at)
	ADDQ(operand.U8(t.lanes), channel)
	CMPQ(channel, channels)
	JL(operand.LabelRef(name + "Vector"))
	CMPQ(at, values)
	JL(operand.LabelRef(name + "Pixel"))
	finish()
}

func blend(t target) {
	function("blendF32"+t.name, "func(out, x, y, xScale, yScale, shift *float32, values, channels int, floor float32)")
	out, x, y := avoarg.Argument("out"), avoarg.Argument("x"), avoarg.Argument("y")
	xScale, yScale, shift := avoarg.Argument("xScale"), avoarg.Argument("yScale"), avoarg.Argument("shift")
	floor := t.broadcast("floor")
	loop := func(name string, withY bool) {
		eachChannelVector(t, name, func(at, channel reg.Register) {
			sum := t.load(element(shift, channel))
			VFMADD231PS(element(x, at), t.load(element(xScale, channel)), sum)
			if withY {
				VFMADD231PS(element(y, at), t.load(element(yScale, channel)), sum)
			}
			raise(sum, floor)
			VMOVUPS(sum, element(out, at))
		})
	}
	TESTQ(y, y)
	JNZ(operand.LabelRef("withY"))
	loop("one", false)
	Label("withY")
	loop("two", true)
}

func channelSums(t target) {
	function("channelSumsF32"+t.name, "func(sums, x, y *float32, values, channels int)")
	products, x, y, totals := avoarg.Argument("sums"), avoarg.Argument("x"), avoarg.Argument("y"), GP64()
	LEAQ(element(products, avoarg.Argument("channels")), totals)
	eachChannelVector(t, "sum", func(at, channel reg.Register) {
		v, product := t.load(element(y, at)), t.load(element(products, channel))
		VFMADD231PS(element(x, at), v, product)
		VMOVUPS(product, element(products, channel))
		VADDPS(element(totals, channel), v, v)
		VMOVUPS(v, element(totals, channel))
	})
}

func gate(t target) {
	const lessThan = 0x11
	function("gateF32"+t.name, "func(out, values, gate *float32, n int)")
	out, values, gates, n, at := avoarg.Argument("out"), avoarg.Argument("values"), avoarg.Argument("gate"), avoarg.Argument("n"), GP64()
	zero, v := t.zero(), t.vector()
	XORQ(at, at)
	Label("vector")
	if t.lanes == 16 {
		open := K()
		VCMPPS(operand.Imm(lessThan), element(gates, at), zero, open)
		VMOVUPS_Z(element(values, at), open, v)
	} else {
		VCMPPS(operand.Imm(lessThan), element(gates, at), zero, v)
		VANDPS(element(values, at), v, v)
	}
	VMOVUPS(v, element(out, at))
	ADDQ(operand.U8(t.lanes), at)
	CMPQ(at, n)
	JL(operand.LabelRef("vector"))
	finish()
}
