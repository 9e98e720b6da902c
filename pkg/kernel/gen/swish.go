package main

import (
	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// hardSwish emits the function or, given a gradient, its backward pass.
func hardSwish(t target) {
	const equal = 0
	function("hardSwishF32"+t.name, "func(out, x, grad *float32, n int, low, high, slope float32)")
	out, x, grad, n, at := avoarg.Argument("out"), avoarg.Argument("x"), avoarg.Argument("grad"), avoarg.Argument("n"), GP64()
	low, high, slope := t.broadcast("low"), t.broadcast("high"), t.broadcast("slope")
	loop := func(name string, complete func(v, held, ramp reg.VecVirtual)) {
		Label(name)
		v, held, ramp := t.load(element(x, at)), t.vector(), t.vector()
		VMAXPS(v, low, held)
		VMINPS(held, high, held)
		VADDPS(held, high, ramp)
		complete(v, held, ramp)
		VMOVUPS(ramp, element(out, at))
		ADDQ(operand.U8(t.lanes), at)
		CMPQ(at, n)
		JL(operand.LabelRef(name))
		finish()
	}
	XORQ(at, at)
	TESTQ(grad, grad)
	JNZ(operand.LabelRef("backward"))
	loop("forward", func(v, _, ramp reg.VecVirtual) {
		VMULPS(slope, ramp, ramp)
		VMULPS(v, ramp, ramp)
	})
	loop("backward", func(v, held, ramp reg.VecVirtual) {
		if t.lanes == 16 {
			within := K()
			VCMPPS(operand.Imm(equal), v, held, within)
			VADDPS(v, ramp, within, ramp)
		} else {
			VCMPPS(operand.Imm(equal), v, held, held)
			VANDPS(v, held, held)
			VADDPS(held, ramp, ramp)
		}
		VMULPS(slope, ramp, ramp)
		VMULPS(element(grad, at), ramp, ramp)
	})
}
