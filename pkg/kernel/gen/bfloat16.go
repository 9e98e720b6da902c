package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"

	. "github.com/mmcloughlin/avo/build" //nolint:staticcheck // see main.go
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/sparsight/sparsight/pkg/kernel/gen/avoarg"
)

// Go's assembler lacks AVX512_BF16. Its instructions go through avo by name, to be given registers, and then become bytes.
func unassembled(opcode string, reads []operand.Op, operands ...operand.Op) {
	Instruction(&ir.Instruction{Opcode: opcode, Operands: operands, Inputs: reads, Outputs: operands[len(operands)-1:], ISA: []string{"AVX512BF16"}})
}

func dotPairs(a, b, sum operand.Op) { unassembled("VDPBF16PS", []operand.Op{a, b, sum}, a, b, sum) }

// narrowed rounds a vector to half its size.
func narrowed(v reg.VecVirtual) reg.VecVirtual {
	half := YMM()
	unassembled("VCVTNEPS2BF16", []operand.Op{v}, v, half)
	return half
}

// pairer rounds two vectors and interleaves them. Its order is a constant, for pair to permute words by.
type pairer struct{ order operand.Mem }

func newPairer() pairer {
	order := GLOBL("pairOrder", RODATA|NOPTR)
	for lane := range 16 {
		DATA(4*lane, operand.U32(lane|(lane+16)<<16))
	}
	return pairer{order}
}

func pair(first, second, order reg.VecVirtual) reg.VecVirtual {
	both := ZMM()
	unassembled("VCVTNE2PS2BF16", []operand.Op{first, second}, first, second, both)
	VPERMW(both, order, both)
	return both
}

// assembleBFloat16 rewrites a file's bfloat16 instructions as EVEX.512.0F38.W0 bytes (Intel SDM, volume 2, section 2.7).
func assembleBFloat16(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	const f3, f2 = 2, 3
	codes := map[string]struct{ prefix, opcode int }{"VDPBF16PS": {f3, 0x52}, "VCVTNEPS2BF16": {f3, 0x72}, "VCVTNE2PS2BF16": {f2, 0x72}}
	instruction := regexp.MustCompile(`(V\w*BF16\w*) +Z(\d+), (?:Z(\d+), )?[YZ](\d+)`)
	return os.WriteFile(path, instruction.ReplaceAllFunc(source, func(text []byte) []byte {
		parts := instruction.FindStringSubmatch(string(text))
		number := func(i int) int { n, _ := strconv.Atoi(parts[i]); return n } // an absent operand is encoded as zero
		code, rm, v, r := codes[parts[1]], number(2), number(3), number(4)
		not := func(n, bit int) int { return ^n >> bit & 1 }
		p0 := not(r, 3)<<7 | not(rm, 4)<<6 | not(rm, 3)<<5 | not(r, 4)<<4 | 2
		p1 := ^v&15<<3 | 4 | code.prefix
		p2 := 0x40 | not(v, 4)<<3
		return fmt.Appendf(nil, "LONG $0x%02x%02x%02x62; WORD $0x%02x%02x // %s", p2, p1, p0, 0xc0|r&7<<3|rm&7, code.opcode, text)
	}), 0o644)
}

func narrow(t target) {
	function("narrowBF16"+t.name, "func(dst, src *float32, n int)")
	dst, src, n, at := avoarg.Argument("dst"), avoarg.Argument("src"), avoarg.Argument("n"), GP64()
	XORQ(at, at)
	Label("vector")
	VMOVUPS(narrowed(t.load(element(src, at))), operand.Mem{Base: dst, Index: at, Scale: 2})
	ADDQ(operand.U8(t.lanes), at)
	CMPQ(at, n)
	JL(operand.LabelRef("vector"))
	finish()
}

func (p pairer) pairRows(t target) {
	function("pairRowsBF16"+t.name, "func(dst, src *float32, rows, width, dstRow int)")
	dst, first, rows, width, second, at := avoarg.Argument("dst"), avoarg.Argument("src"), avoarg.Argument("rows"), avoarg.Argument("width"), GP64(), GP64()
	order := t.load(p.order)
	row := func(name string, other func() reg.VecVirtual) {
		XORQ(at, at)
		Label(name)
		VMOVUPS(pair(t.load(element(first, at)), other(), order), element(dst, at))
		ADDQ(operand.U8(t.lanes), at)
		CMPQ(at, width)
		JL(operand.LabelRef(name))
	}
	Label("rows")
	CMPQ(rows, operand.Imm(1))
	JL(operand.LabelRef("done"))
	JE(operand.LabelRef("last"))
	LEAQ(element(first, width), second)
	row("two", func() reg.VecVirtual { return t.load(element(second, at)) })
	LEAQ(element(second, width), first)
	ADDQ(avoarg.Slot("dstRow"), dst)
	SUBQ(operand.Imm(2), rows)
	JMP(operand.LabelRef("rows"))
	Label("last")
	row("one", t.zero)
	Label("done")
	finish()
}
