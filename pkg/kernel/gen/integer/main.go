// Command integer writes package integer's amd64 assembly.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // avo's instructions read as assembly when unqualified
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// These mirror package integer's terms and offsets.
const (
	panel                                   = 16
	scaleAt, biasAt, addendScaleAt, floorAt = 0, 64, 128, 192
	termsBytes, offsetsBytes                = 256, 128
)

// target is an instruction set. Vector registers are physical, since AVX-VNNI is emitted as bytes.
type target struct {
	name  string
	lanes int
	vnni  bool
	taken int
}

func (t *target) bytes() int    { return 4 * t.lanes }
func (t *target) perPanel() int { return panel / t.lanes }

func (t *target) vector() reg.Physical {
	t.taken++
	width := reg.S256
	if t.lanes == 16 {
		width = reg.S512
	}
	return reg.Vector.Lookup(reg.Index(t.taken-1), width)
}

func (t *target) vectors(n int) (all []reg.Physical) {
	for range n {
		all = append(all, t.vector())
	}
	return all
}

func low(v reg.Physical) reg.Physical { return reg.Vector.Lookup(v.PhysicalIndex(), reg.S128) }

// term addresses the part of a per-channel array that a strip's v-th vector takes.
func (t *target) term(base reg.Register, panelBytes, at, v int) operand.Mem {
	return operand.Mem{Base: base, Disp: v/t.perPanel()*panelBytes + at + v%t.perPanel()*t.bytes()}
}

func (t *target) function(name, signature string) {
	TEXT(name+t.name, 0, signature)
	Pragma("noescape")
	t.taken = 0
}

func to(label string) operand.LabelRef { return operand.LabelRef(label) }

func leave() {
	VZEROUPPER()
	RET()
}

func (t *target) scale(sums []reg.Physical, terms reg.Register) {
	for v, sum := range sums {
		VMULPS(t.term(terms, termsBytes, scaleAt, v), sum, sum)
		VADDPS(t.term(terms, termsBytes, biasAt, v), sum, sum)
	}
}

// raise takes a NaN to the floor too, which is the first operand here.
func (t *target) raise(sums []reg.Physical, terms reg.Register) {
	for v, sum := range sums {
		VMAXPS(t.term(terms, termsBytes, floorAt, v), sum, sum)
	}
}

// narrow stores one pixel's results as bytes.
func (t *target) narrow(sums []reg.Physical, top reg.Physical, out reg.Register) {
	for _, sum := range sums {
		VMINPS(top, sum, sum)
		VCVTPS2DQ(sum, sum)
	}
	for v := 0; v < len(sums); v += t.perPanel() {
		at, sum := operand.Mem{Base: out, Disp: v * t.lanes}, sums[v]
		if t.perPanel() == 1 {
			VPMOVDB(sum, at)
			continue
		}
		VPACKSSDW(sums[v+1], sum, sum)
		VEXTRACTI128(operand.Imm(1), sum, low(sums[v+1]))
		VPACKUSWB(low(sums[v+1]), low(sum), low(sum))
		VPSHUFD(operand.Imm(0xd8), low(sum), low(sum))
		VMOVDQU(low(sum), at)
	}
}

func (t *target) quantise() {
	t.function("quantiseF32", "func(x *float32, terms *float32, out *byte, pixels, channels int, top float32)")
	x, terms, out, left, channels := avoarg.Argument("x"), avoarg.Argument("terms"), avoarg.Argument("out"), avoarg.Argument("pixels"), avoarg.Argument("channels")
	sums, top := t.vectors(t.perPanel()), t.vector()
	VBROADCASTSS(avoarg.Slot("top"), top)
	Label("pixel")
	for v, sum := range sums {
		VMOVUPS(operand.Mem{Base: x, Disp: v * t.bytes()}, sum)
	}
	t.scale(sums, terms)
	t.raise(sums, terms)
	t.narrow(sums, top, out)
	LEAQ(operand.Mem{Base: x, Index: channels, Scale: 4}, x)
	ADDQ(channels, out)
	DECQ(left)
	JNZ(to("pixel"))
	leave()
}

func (t *target) gather(panels int) {
	t.function(fmt.Sprint("gatherF32Tile", panels*panel),
		"func(entries *uint32, w *float32, terms *float32, out *byte, count, first, pixels, inputs, wRow, outStep int, top float32)")
	entry, terms, out, count, first, left := avoarg.Argument("entries"), avoarg.Argument("terms"), avoarg.Argument("out"), avoarg.Argument("count"), avoarg.Argument("first"), avoarg.Argument("pixels")
	sums, top, value, product, row := t.vectors(panels*t.perPanel()), t.vector(), t.vector(), t.vector(), GP64()
	VBROADCASTSS(avoarg.Slot("top"), top)
	Label("pixel")
	for _, sum := range sums {
		VPXOR(low(sum), low(sum), low(sum))
	}
	Label("entry")
	TESTQ(count, count)
	JZ(to("finish"))
	MOVL(operand.Mem{Base: entry}, row.As32())
	SUBQ(first, row)
	CMPQ(row, avoarg.Slot("inputs"))
	JAE(to("finish"))
	IMULQ(avoarg.Slot("wRow"), row)
	ADDQ(avoarg.Slot("w"), row)
	VBROADCASTSS(operand.Mem{Base: entry, Disp: 4}, value)
	for v, sum := range sums {
		VMULPS(operand.Mem{Base: row, Disp: v * t.bytes()}, value, product)
		VADDPS(product, sum, sum)
	}
	ADDQ(operand.Imm(8), entry)
	DECQ(count)
	JMP(to("entry"))
	Label("finish")
	t.scale(sums, terms)
	t.raise(sums, terms)
	t.narrow(sums, top, out)
	ADDQ(avoarg.Slot("inputs"), first)
	ADDQ(avoarg.Slot("outStep"), out)
	DECQ(left)
	JNZ(to("pixel"))
	leave()
}

// combine takes at least a vector of bytes. Its last step may overlap the one before.
func (t *target) combine() {
	t.function("combineU8", "func(dst, x *byte, length, xRow, lastRow int)")
	length, xRow, lastRow := avoarg.Argument("length"), avoarg.Argument("xRow"), avoarg.Argument("lastRow")
	at, last, d, half, result := GP64(), GP64(), t.vectors(4), t.vector(), t.vector()
	MOVQ(operand.U32(128), at)
	VMOVQ(at, low(half))
	VPBROADCASTB(low(half), half)
	XORQ(at, at)
	LEAQ(operand.Mem{Base: length, Disp: -t.bytes()}, last)
	Label("step")
	CMPQ(at, last)
	CMOVQGT(last, at)
	x, dst := avoarg.Argument("x"), avoarg.Argument("dst")
	ADDQ(at, x)
	ADDQ(at, dst)
	for i, from := range []operand.Mem{{Base: x}, {Base: x, Index: xRow, Scale: 1}, {Base: x, Index: xRow, Scale: 2}, {Base: x, Index: lastRow, Scale: 1}} {
		VMOVDQU(from, d[i])
	}
	VPADDB(d[2], d[1], result)
	VMOVDQU(result, operand.Mem{Base: dst})
	for _, rows := range [][2]int{{1, 2}, {0, 2}, {3, 1}} {
		ADDQ(length, dst)
		VPSUBB(d[rows[1]], d[rows[0]], result)
		VPXOR(half, result, result)
		VMOVDQU(result, operand.Mem{Base: dst})
	}
	ADDQ(operand.Imm(uint64(t.bytes())), at)
	CMPQ(at, length)
	JL(to("step"))
	leave()
}

func main() {
	ConstraintExpr("!noasm")
	avx2, avx, avx512 := &target{name: "AVX2", lanes: 8}, &target{name: "AVXVNNI", lanes: 8, vnni: true}, &target{name: "AVX512VNNI", lanes: 16, vnni: true}
	for _, pixels := range []int{4, 1} {
		avx2.convolve(pixels, 1)
	}
	for _, pixels := range []int{6, 4, 1} {
		avx.convolve(pixels, 1)
	}
	for _, size := range [][2]int{{8, 1}, {1, 1}, {8, 2}, {4, 2}, {1, 2}, {8, 3}, {4, 3}, {1, 3}} {
		avx512.convolve(size[0], size[1])
	}
	avx2.gather(1)
	avx2.gather(4)
	avx512.gather(8)
	avx2.quantise()
	avx512.quantise()
	avx2.combine()
	Generate()
}
