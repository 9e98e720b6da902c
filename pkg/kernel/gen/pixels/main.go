// Command pixels writes the assembly that the sampler runs on either side of its matrix product.
// All have AVX2 forms, whose eight lanes fit a row of the smallest block.
package main

import (
	"encoding/binary"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // avo's instructions read as assembly when unqualified
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func argument(name string) reg.Register { return Load(Param(name), GP64()) }

func function(name, signature string, body func()) {
	TEXT(name, NOSPLIT, signature)
	Pragma("noescape")
	body()
	VZEROUPPER()
	RET()
}

// constant declares a vector of eight 32-bit lanes.
func constant(name string, lane func(i int) uint32) operand.Mem {
	data := GLOBL(name, RODATA|NOPTR)
	for i := range 8 {
		DATA(4*i, operand.U32(lane(i)))
	}
	return data
}

func repeated(name string, v uint32) operand.Mem {
	return constant(name, func(int) uint32 { return v })
}

// picker declares a VPSHUFB mask that fills each lane with the given channels of its pixel, and zeros.
func picker(name string, channels ...int) operand.Mem {
	return constant(name, func(pixel int) uint32 {
		lane := []byte{0x80, 0x80, 0x80, 0x80}
		for i, c := range channels {
			lane[i] = byte(3*pixel - 8*(pixel/4) + c)
		}
		return binary.LittleEndian.Uint32(lane)
	})
}

func load(from operand.Mem) reg.VecVirtual {
	v := YMM()
	VMOVDQU(from, v)
	return v
}

func broadcast(from operand.Op) reg.VecVirtual {
	v := YMM()
	VBROADCASTSS(from, v)
	return v
}

// eachVector loops over a square, 8 or 16 pixels at a time. Of each eight's 24 bytes, a vector holds 0-15 and 8-23,
// so nothing is read past them.
func eachVector(lanes int, body func(pixels reg.VecVirtual)) {
	row, stride, side, rowsLeft := argument("src"), argument("stride"), argument("side"), argument("side")
	at, left, pixels := GP64(), GP64(), vector(lanes)
	Label("row")
	// The processor cannot foresee so many short rows. The squares to the right come next.
	PREFETCHT0(operand.Mem{Base: row, Disp: 192})
	MOVQ(row, at)
	MOVQ(side, left)
	Label("vector")
	VMOVDQU(operand.Mem{Base: at}, pixels.AsX())
	VINSERTI128(operand.Imm(1), operand.Mem{Base: at, Disp: 8}, pixels.AsY(), pixels.AsY())
	for quarter := 2; quarter < lanes/4; quarter++ {
		VINSERTI32X4(operand.Imm(uint64(quarter)), operand.Mem{Base: at, Disp: 8 + 8*quarter}, pixels, pixels)
	}
	body(pixels)
	ADDQ(operand.Imm(uint64(3*lanes)), at)
	SUBQ(operand.Imm(uint64(lanes)), left)
	JG(operand.LabelRef("vector"))
	ADDQ(stride, row)
	DECQ(rowsLeft)
	JG(operand.LabelRef("row"))
}

func vector(lanes int) reg.VecVirtual {
	if lanes == 16 {
		return ZMM()
	}
	return YMM()
}

// colour's forms round alike.
func colour() {
	constants := []operand.Mem{picker("pickRed", 0), picker("pickGreen", 1), picker("pickBlue", 2), repeated("middleGrey", 128)}
	for i, set := range []string{"AVX2", "AVX512"} {
		function("colourF32"+set, "func(dst *float32, plane int, src *byte, stride, side int, matrix *[3][3]float32)", func() {
			dst, plane, matrix, lanes := argument("dst"), argument("plane"), argument("matrix"), 8<<i
			var weights [9]reg.VecVirtual
			for i := range weights {
				weights[i] = vector(lanes)
				VBROADCASTSS(operand.Mem{Base: matrix, Disp: 4 * i}, weights[i])
			}
			var held [4]operand.Op // AVX2 has too few registers for them
			for i, data := range constants {
				if held[i] = data; lanes == 16 {
					held[i] = ZMM()
					VBROADCASTI64X4(data, held[i])
				}
			}
			planes := []operand.Mem{{Base: dst}, {Base: dst, Index: plane, Scale: 4}, {Base: dst, Index: plane, Scale: 8}}
			eachVector(lanes, func(pixels reg.VecVirtual) {
				rgb := []reg.VecVirtual{vector(lanes), vector(lanes), vector(lanes)}
				for c, v := range rgb {
					VPSHUFB(held[c], pixels, v)
					VPSUBD(held[3], v, v)
					VCVTDQ2PS(v, v)
				}
				for c, out := range planes {
					sum := vector(lanes)
					VMULPS(weights[3*c], rgb[0], sum)
					VFMADD231PS(weights[3*c+1], rgb[1], sum)
					VFMADD231PS(weights[3*c+2], rgb[2], sum)
					VMOVUPS(sum, out)
				}
				ADDQ(operand.Imm(uint64(4*lanes)), dst)
			})
		})
	}
}

func grey() {
	// VPMADDUBSW saturates at 15 bits, so green's 150 is split between the two pairs.
	pick, weights := picker("pickGrey", 0, 1, 1, 2), repeated("greyWeights", 77|51<<8|99<<16|29<<24)
	ones, half := repeated("wordOnes", 1|1<<16), repeated("greyHalf", 128)
	gather := repeated("greyGather", 1|5<<8|9<<16|13<<24)
	function("greyU8AVX2", "func(dst, src *byte, stride, side int)", func() {
		dst := argument("dst")
		pick, weights, ones, half, gather := load(pick), load(weights), load(ones), load(half), load(gather)
		eachVector(8, func(v reg.VecVirtual) {
			VPSHUFB(pick, v, v)
			VPMADDUBSW(weights, v, v)
			VPMADDWD(ones, v, v)
			VPADDD(half, v, v)
			VPSHUFB(gather, v, v)
			high := XMM()
			VEXTRACTI128(operand.Imm(1), v, high)
			VPUNPCKLDQ(high, v.AsX(), high)
			VMOVQ(high, operand.Mem{Base: dst})
			ADDQ(operand.Imm(8), dst)
		})
	})
}

func quantise() {
	ordinals, eights := constant("ordinals", func(i int) uint32 { return uint32(i + 1) }), repeated("eights", 8)
	magnitude, limit := repeated("magnitudeBits", 0x7fffffff), repeated("quantisedLimit", 0x467ffc00) // 16383.0
	function("quantiseI16AVX2", "func(dst *int16, src, scales, offsets *float32, scale float32, n int) int", func() {
		dst, src, scales, offsets, n := argument("dst"), argument("src"), argument("scales"), argument("offsets"), argument("n")
		scale, end := broadcast(Load(Param("scale"), XMM())), YMM()
		VMOVQ(n, end.AsX())
		VPBROADCASTD(end.AsX(), end)
		ordinal, last, at := load(ordinals), YMM(), GP64()
		VPXOR(last, last, last)
		XORQ(at, at)
		Label("vector")
		v, q, other := load(operand.Mem{Base: src, Index: at, Scale: 4}), YMM(), YMM()
		VANDPS(magnitude, v, q)
		VMULPS(operand.Mem{Base: scales, Index: at, Scale: 4}, scale, other)
		VMULPS(other, q, q)
		VADDPS(operand.Mem{Base: offsets, Index: at, Scale: 4}, q, q)
		VMINPS(limit, q, q)
		VCVTTPS2DQ(q, q)
		VPCMPGTD(end, ordinal, other)
		VPANDN(q, other, q)
		VPSIGND(q, ordinal, other)
		VPMAXSD(other, last, last)
		VPSIGND(v, q, q)
		VEXTRACTI128(operand.Imm(1), q, other.AsX())
		VPACKSSDW(other.AsX(), q.AsX(), q.AsX())
		VMOVDQU(q.AsX(), operand.Mem{Base: dst, Index: at, Scale: 2})
		VPADDD(eights, ordinal, ordinal)
		ADDQ(operand.Imm(8), at)
		CMPQ(at, n)
		JL(operand.LabelRef("vector"))

		low, high := last.AsX(), XMM()
		VEXTRACTI128(operand.Imm(1), last, high)
		for _, swap := range []uint64{0b01001110, 0b10110001} {
			VPMAXSD(high, low, low)
			VPSHUFD(operand.Imm(swap), low, high)
		}
		VPMAXSD(high, low, low)
		VMOVD(low, at.As32())
		Store(at, ReturnIndex(0))
	})
}

func main() {
	ConstraintExpr("!noasm")
	colour()
	grey()
	quantise()
	Generate()
}
