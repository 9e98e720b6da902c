package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// tiler emits a kernel that makes tiles of pixels × panels. It advances its arguments where they lie.
type tiler struct {
	*target
	sums               [][]reg.Physical // by pixel
	weights            []reg.Physical
	input, spare, ones reg.Physical
}

// convolve emits one loop of products, which a paired filter passes through four times, for the sums A, B, upper and lower.
func (t *target) convolve(pixels, panels int) {
	t.function(fmt.Sprintf("convolveU8Tile%dx%d", pixels, panels*panel),
		"func(x *byte, w *int8, offsets *int32, terms *float32, out, out2, addend, addend2 *byte, "+
			"tiles, rows, depth, xStep, xRow, panelBytes, channels int, top float32, paired, wide bool)")
	k := tiler{target: t, weights: t.vectors(panels * t.perPanel()), input: t.vector(), spare: t.vector()}
	for range pixels {
		k.sums = append(k.sums, t.vectors(len(k.weights)))
	}
	if !t.vnni {
		k.ones = t.vector()
		VPCMPEQW(k.ones, k.ones, k.ones)
		VPSRLW(operand.Imm(15), k.ones, k.ones)
	}
	all := slices.Concat(k.sums...)
	frame := AllocLocal((len(all) + 1) * t.bytes())
	stashed := func(do func(sum reg.Physical, at operand.Mem)) {
		base := GP64()
		LEAQ(frame.Offset(t.bytes()), base)
		ANDQ(operand.I8(-t.bytes()), base)
		for i, sum := range all {
			do(sum, operand.Mem{Base: base, Disp: i * t.bytes()})
		}
	}
	w, row, passes := GP64(), GP64(), GP64()

	Label("tile")
	MOVQ(avoarg.Slot("w"), w)
	MOVQ(avoarg.Slot("x"), row)
	XORQ(passes, passes)
	k.start(0)
	Label("pass")
	k.accumulate(w, row)
	CMPB(avoarg.Slot("paired"), operand.Imm(0))
	JE(to("finish"))
	INCQ(passes)
	CMPQ(passes, operand.Imm(2))
	JG(to("finish"))
	JE(to("butterfly"))
	stashed(func(sum reg.Physical, at operand.Mem) { VMOVUPS(sum, at) })
	k.start(1)
	JMP(to("pass"))
	Label("butterfly")
	stashed(func(sum reg.Physical, at operand.Mem) {
		VMOVUPS(at, k.input)
		VPSUBD(sum, k.input, k.spare)
		VPADDD(sum, k.input, sum)
		VMOVUPS(k.spare, at)
	})
	JMP(to("pass"))

	Label("finish")
	k.finish()
	CMPQ(passes, operand.Imm(3))
	JL(to("next"))
	CMPQ(avoarg.Slot("out2"), operand.Imm(0))
	JE(to("next"))
	for _, name := range []string{"out", "addend"} { // the two rows take turns
		first, second := avoarg.Argument(name), avoarg.Argument(name+"2")
		MOVQ(first, avoarg.Slot(name+"2"))
		MOVQ(second, avoarg.Slot(name))
	}
	CMPQ(passes, operand.Imm(3))
	JNE(to("next"))
	stashed(func(sum reg.Physical, at operand.Mem) { VMOVUPS(at, sum) })
	JMP(to("pass"))
	Label("next")
	advance := GP64()
	IMUL3Q(operand.U8(pixels), avoarg.Argument("xStep"), advance)
	ADDQ(advance, avoarg.Slot("x"))
	DECQ(avoarg.Slot("tiles"))
	JNZ(to("tile"))
	leave()
}

func (k tiler) start(which int) {
	offsets := avoarg.Argument("offsets")
	for v, first := range k.sums[0] {
		VMOVUPS(k.term(offsets, offsetsBytes, which*4*panel, v), first)
		for _, sums := range k.sums[1:] {
			VMOVUPS(first, sums[v])
		}
	}
}

// accumulate adds the products of "rows" rows, and leaves w and row at the next.
func (k tiler) accumulate(w, row reg.Register) {
	const group, unrolled = 4, 2
	x, end, rows, panelBytes := GP64(), GP64(), avoarg.Argument("rows"), avoarg.Argument("panelBytes")
	steps := map[int]reg.Register{1: avoarg.Argument("xStep")}
	inputs := []operand.Mem{{Base: x}}
	for pixel := 1; pixel < len(k.sums); pixel++ {
		scale := pixel & -pixel
		if odd := pixel / scale; steps[odd] == nil {
			steps[odd] = GP64()
			IMUL3Q(operand.U8(odd), steps[1], steps[odd])
		}
		inputs = append(inputs, operand.Mem{Base: x, Index: steps[pixel/scale], Scale: uint8(scale)})
	}
	Label("row")
	MOVQ(row, x)
	MOVQ(row, end)
	ADDQ(avoarg.Slot("depth"), end)
	Label("group")
	for g := range unrolled {
		for v, weight := range k.weights {
			from := operand.Mem{Base: w, Disp: g*group*panel + v%k.perPanel()*k.bytes()}
			if p := v / k.perPanel(); p > 0 {
				from = from.Idx(panelBytes, uint8(p))
			}
			VMOVUPS(from, weight)
		}
		for pixel, sums := range k.sums {
			VPBROADCASTD(inputs[pixel].Offset(g*group), k.input)
			for v, sum := range sums {
				k.dot(k.weights[v], sum)
			}
		}
	}
	ADDQ(operand.U32(unrolled*group*panel), w)
	ADDQ(operand.Imm(unrolled*group), x)
	CMPQ(x, end)
	JB(to("group"))
	ADDQ(avoarg.Slot("xRow"), row)
	DECQ(rows)
	JNZ(to("row"))
}

// dot adds four products of unsigned inputs and signed weights to each lane.
func (k tiler) dot(weights, sum reg.Physical) {
	switch {
	case !k.vnni:
		VPMADDUBSW(weights, k.input, k.spare)
		VPMADDWD(k.ones, k.spare, k.spare)
		VPADDD(k.spare, sum, sum)
	case k.lanes == 16:
		VPDPBUSD(weights, k.input, sum)
	default: // VEX.256.66.0F38.W0 50 /r, for which the assembler would choose the EVEX form
		r, v, m := uint32(sum.PhysicalIndex()), uint32(k.input.PhysicalIndex()), uint32(weights.PhysicalIndex())
		prefix := 0xc4 | (0xe2^r>>3<<7^m>>3<<5)<<8 | (0x7d^v<<3)<<16 | 0x50<<24
		Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(prefix)}})
		Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(0xc0 | r&7<<3 | m&7)}})
	}
}

// finish stores the tile, and moves "out" and "addend" past it.
func (k tiler) finish() {
	terms, channels, addend := avoarg.Argument("terms"), avoarg.Argument("channels"), avoarg.Argument("addend")
	for _, sums := range k.sums {
		for _, sum := range sums {
			VCVTDQ2PS(sum, sum)
		}
		k.scale(sums, terms)
	}
	TESTQ(addend, addend)
	JZ(to("store"))
	for _, sums := range k.sums {
		for v, sum := range sums {
			VPMOVZXBD(operand.Mem{Base: addend, Disp: v * k.lanes}, k.spare)
			VCVTDQ2PS(k.spare, k.spare)
			VMULPS(k.term(terms, termsBytes, addendScaleAt, v), k.spare, k.spare)
			VADDPS(k.spare, sum, sum)
		}
		ADDQ(channels, addend)
	}
	MOVQ(addend, avoarg.Slot("addend"))
	Label("store")
	for _, sums := range k.sums {
		k.raise(sums, terms)
	}
	out := avoarg.CopyOf(avoarg.Slot("out"))
	CMPB(avoarg.Slot("wide"), operand.Imm(0))
	JNE(to("floats"))
	VBROADCASTSS(avoarg.Slot("top"), k.spare)
	for _, sums := range k.sums {
		k.narrow(sums, k.spare, out)
		ADDQ(channels, out)
	}
	JMP(to("stored"))
	Label("floats")
	for _, sums := range k.sums {
		for v, sum := range sums {
			VMOVUPS(sum, operand.Mem{Base: out, Disp: v * k.bytes()})
		}
		LEAQ(operand.Mem{Base: out, Index: channels, Scale: 4}, out)
	}
	Label("stored")
	MOVQ(out, avoarg.Slot("out"))
}
