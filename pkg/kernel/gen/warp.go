package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// words is a constant vector.
func words(name string, lane func(i int) uint32) operand.Mem {
	data := GLOBL(name, RODATA|NOPTR)
	for i := range 8 {
		DATA(4*i, operand.U32(lane(i)))
	}
	return data
}

// warp emits Warp.sample for eight pixels at a time. Gathers bound its speed, so AVX-512 would add little.
func warp(t target) {
	const lessThan, atLeast, roundDown = 0x11, 0x1d, 9
	lanes := words("warpLanes", func(i int) uint32 { return math.Float32bits(float32(i)) })
	eights := words("warpEights", func(int) uint32 { return math.Float32bits(8) })
	grey := words("warpGrey", func(int) uint32 { return 0x808080 })
	var channels [4]operand.Mem // each picks one byte of every word
	for c := range channels {
		channels[c] = words("warpByte"+string(rune('0'+c)), func(i int) uint32 { return 0x80808000 | uint32(4*(i%4)+c) })
	}
	interleave := words("warpInterleave", func(i int) uint32 { return [4]uint32{0x00_08_04_00, 0x00_09_05_01, 0x00_0a_06_02, 0x00_0b_07_03}[i%4] })
	squeeze := words("warpSqueeze", func(i int) uint32 { return [4]uint32{0x04_02_01_00, 0x09_08_06_05, 0x0e_0d_0c_0a, 0}[i%4] })
	join := words("warpJoin", func(i int) uint32 { return uint32(i + i/3) })

	function("warpU8"+t.name, "func(row, rgb *byte, pixels int, stride int32, x, y, stepX, stepY, lastX, lastY float32, palette *[13]float32)")
	row, upper, left, palette, lower := avoarg.Argument("row"), avoarg.Argument("rgb"), avoarg.Argument("pixels"), avoarg.Argument("palette"), GP64()
	MOVLQSX(avoarg.Slot("stride"), lower)
	ADDQ(upper, lower)
	colour := func(i int) reg.VecVirtual {
		v := t.vector()
		VBROADCASTSS(operand.Mem{Base: palette, Disp: 4 * i}, v)
		return v
	}
	index := t.load(lanes)

	Label("pixels")
	inside := t.vector()
	VPCMPEQD(index, index, inside)
	split := func(start, step, last string) (whole, share reg.VecVirtual) {
		whole, share = t.vector(), t.broadcast(step)
		VMULPS(index, share, share)
		VADDPS(t.broadcast(start), share, share)
		for _, bound := range []struct {
			test  uint64
			value reg.VecVirtual
		}{{atLeast, t.zero()}, {lessThan, t.broadcast(last)}} {
			VCMPPS(operand.Imm(bound.test), bound.value, share, bound.value)
			VANDPS(bound.value, inside, inside)
		}
		VROUNDPS(operand.Imm(roundDown), share, whole)
		VSUBPS(whole, share, share)
		VCVTPS2DQ(whole, whole)
		return whole, share
	}
	column, across := split("x", "stepX", "lastX")
	at, down := split("y", "stepY", "lastY")
	VPMULLD(t.broadcast("stride"), at, at)
	for range 3 {
		VPADDD(column, at, at)
	}
	gather := func(base reg.Register, offset int) reg.VecVirtual {
		v, mask := t.zero(), t.vector()
		VMOVAPS(inside, mask)
		VPGATHERDD(mask, operand.Mem{Base: base, Index: at, Scale: 1, Disp: offset}, v)
		return v
	}
	// The pixel on the right is read a byte early, which stays within the image.
	corners := [4]reg.VecVirtual{gather(upper, 0), gather(upper, 2), gather(lower, 0), gather(lower, 2)}
	between := func(a, b, share reg.VecVirtual) reg.VecVirtual {
		VSUBPS(a, b, b)
		VFMADD231PS(share, b, a)
		return a
	}
	var toned, mixed [3]reg.VecVirtual
	for c := range toned {
		level := func(corner int) reg.VecVirtual {
			v := t.vector()
			VPSHUFB(channels[c+corner%2], corners[corner], v)
			VCVTDQ2PS(v, v)
			return v
		}
		v, root := between(between(level(0), level(1), across), between(level(2), level(3), across), down), t.vector()
		VSQRTPS(v, root)
		toned[c] = colour(0)
		VFMADD231PS(colour(2), v, toned[c])
		VMULPS(root, toned[c], toned[c])
		VFMADD231PS(colour(1), v, toned[c])
	}
	for c := range mixed {
		mixed[c] = colour(12)
		for from, v := range toned {
			VFMADD231PS(colour(3+3*c+from), v, mixed[c])
		}
		VCVTPS2DQ(mixed[c], mixed[c])
	}
	out, half := mixed[0], XMM()
	VPACKSSDW(mixed[1], out, out)
	VPACKSSDW(mixed[2], mixed[2], mixed[2])
	VPACKUSWB(mixed[2], out, out)
	VPSHUFB(interleave, out, out)
	VBLENDVPS(inside, out, t.load(grey), out)
	VPSHUFB(squeeze, out, out)
	VPERMD(out, t.load(join), out)
	VMOVDQU(out.AsX(), operand.Mem{Base: row})
	VEXTRACTI128(operand.Imm(1), out, half)
	VMOVQ(half, operand.Mem{Base: row, Disp: 16})
	VADDPS(eights, index, index)
	ADDQ(operand.U8(3*t.lanes), row)
	SUBQ(operand.U8(t.lanes), left)
	JG(operand.LabelRef("pixels"))
	finish()
}
