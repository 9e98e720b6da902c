// Command neon writes package integer's arm64 assembly, which follows the amd64 kernels step for step.
// Go's assembler lacks most vector arithmetic, so that is emitted as words.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// These mirror package integer's terms.
const scaleAt, biasAt, addendScaleAt, floorAt, termsBytes = 0, 64, 128, 192, 256

// opcode is an instruction whose registers are all V0, and its usual spelling.
type opcode struct {
	bits     uint32
	spelling string
}

var (
	fmul   = opcode{0x6e20dc00, "fmul v%d.4s, v%d.4s, v%d.4s"}
	fadd   = opcode{0x4e20d400, "fadd v%d.4s, v%d.4s, v%d.4s"}
	fmaxnm = opcode{0x4e20c400, "fmaxnm v%d.4s, v%d.4s, v%d.4s"}
	fmin   = opcode{0x4ea0f400, "fmin v%d.4s, v%d.4s, v%d.4s"}
	fcvtns = opcode{0x4e21a800, "fcvtns v%d.4s, v%d.4s"}
	scvtf  = opcode{0x4e21d800, "scvtf v%d.4s, v%d.4s"}
	smull  = opcode{0x0e20c000, "smull v%d.8h, v%d.8b, v%d.8b"}
	smull2 = opcode{0x4e20c000, "smull2 v%d.8h, v%d.16b, v%d.16b"}
	sadalp = opcode{0x4e606800, "sadalp v%d.4s, v%d.8h"}
)

func sdot(lane int) opcode {
	return opcode{uint32(0x4f80e000 | lane&1<<21 | lane>>1<<11), fmt.Sprintf("sdot v%%d.4s, v%%d.16b, v%%d.4b[%d]", lane)}
}

// emitter gathers the two files. A panel of sums is four registers in a row, named by the first; they start at V16.
// V14 holds the top, and R3 the terms. R23 and V0 to V13 are for anyone.
type emitter struct{ assembly, stubs strings.Builder }

func (e *emitter) line(format string, operands ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, operands...)) {
		if line = strings.TrimSpace(line); !strings.HasSuffix(line, ":") {
			line = "\t" + line
		}
		e.assembly.WriteString(line + "\n")
	}
}

// word takes the result's register, then the operands'.
func (e *emitter) word(op opcode, registers ...int) {
	var numbers []any
	for i, r := range registers {
		op.bits, numbers = op.bits|uint32(r)<<[]int{0, 5, 16}[i], append(numbers, r)
	}
	e.line("WORD $%#08x // %s", op.bits, fmt.Sprintf(op.spelling, numbers...))
}

func four(first int) string {
	return fmt.Sprintf("[V%d.B16, V%d.B16, V%d.B16, V%d.B16]", first, first+1, first+2, first+3)
}

// function starts one, and returns the address of each argument.
func (e *emitter) function(name, parameters string, frame int) map[string]string {
	fmt.Fprintf(&e.stubs, "\n//go:noescape\nfunc %s(%s)\n", name, parameters)
	addresses, size := map[string]string{}, 0
	var names []string
	for parameter := range strings.SplitSeq(parameters, ", ") {
		name, kind, typed := strings.Cut(parameter, " ")
		if names = append(names, name); !typed {
			continue
		}
		width, narrow := map[string]int{"float32": 4, "bool": 1}[kind]
		if !narrow {
			width = 8
		}
		for _, name := range names {
			addresses[name], size = fmt.Sprintf("%s+%d(FP)", name, size), size+width
		}
		names = nil
	}
	fmt.Fprintf(&e.assembly, "\nTEXT ·%s(SB), 0, $%d-%d\n", name, frame, size)
	e.line("MOVD %s, R3\nFMOVS %s, F14\nVDUP V14.S[0], V14.S4", addresses["terms"], addresses["top"])
	return addresses
}

// apply combines some panels of sums with one row of terms.
func (e *emitter) apply(op opcode, at int, panels ...int) {
	e.line("ADD $%d, R3, R23\nVLD1 (R23), %s", at, four(0))
	for _, sums := range panels {
		for v := range 4 {
			e.word(op, sums+v, sums+v, v)
		}
	}
}

// narrow leaves a panel's bytes in its first register.
func (e *emitter) narrow(sums int) {
	for v := sums; v < sums+4; v++ {
		e.word(fmin, v, v, 14)
		e.word(fcvtns, v, v)
	}
	e.line("VUZP1 V%[2]d.H8, V%[1]d.H8, V%[1]d.H8\nVUZP1 V%[4]d.H8, V%[3]d.H8, V%[3]d.H8\nVUZP1 V%[3]d.B16, V%[1]d.B16, V%[1]d.B16", sums, sums+1, sums+2, sums+3)
}

// finish is all that follows a panel of sums that are floats, with no addend.
func (e *emitter) finish(sums, panel int) {
	e.apply(fmul, panel*termsBytes+scaleAt, sums)
	e.apply(fadd, panel*termsBytes+biasAt, sums)
	e.apply(fmaxnm, panel*termsBytes+floorAt, sums)
	e.narrow(sums)
}

func (e *emitter) quantise() {
	a := e.function("quantiseF32NEON", "x, terms *float32, out *byte, pixels, channels int, top float32", 0)
	e.line("MOVD %s, R0\nMOVD %s, R1\nMOVD %s, R2\nMOVD %s, R4", a["x"], a["out"], a["pixels"], a["channels"])
	e.line("pixel:\nVLD1 (R0), %s", four(16))
	e.finish(16, 0)
	e.line("VST1 [V16.B16], (R1)\nADD R4<<2, R0\nADD R4, R1\nSUBS $1, R2\nBNE pixel\nRET")
}

func (e *emitter) gather(panels int) {
	a := e.function(fmt.Sprintf("gatherF32Tile%dNEON", 16*panels),
		"entries *uint32, w, terms *float32, out *byte, count, first, pixels, inputs, wRow, outStep int, top float32", 0)
	for register, name := range []string{0: "entries", 1: "w", 2: "out", 4: "count", 5: "first", 6: "pixels", 7: "inputs", 8: "wRow", 9: "outStep"} {
		if name != "" {
			e.line("MOVD %s, R%d", a[name], register)
		}
	}
	e.line("pixel:")
	for v := 16; v < 16+4*panels; v++ {
		e.line("VMOVI $0, V%d.B16", v)
	}
	e.line("entry:\nCBZ R4, finish\nMOVWU (R0), R10\nSUB R5, R10\nCMP R7, R10\nBHS finish")
	e.line("MADD R8, R1, R10, R10\nFMOVS 4(R0), F8\nVDUP V8.S[0], V8.S4")
	for panel := range panels {
		e.line("VLD1.P 64(R10), %s", four(4))
		for v := range 4 {
			e.word(fmul, 4+v, 4+v, 8)
		}
		for v := range 4 {
			e.word(fadd, 16+4*panel+v, 16+4*panel+v, 4+v)
		}
	}
	e.line("ADD $8, R0\nSUB $1, R4\nB entry\nfinish:")
	for panel := range panels {
		e.finish(16+4*panel, panel)
		e.line("FMOVQ F%d, %d(R2)", 16+4*panel, 16*panel)
	}
	e.line("ADD R7, R5\nADD R9, R2\nSUBS $1, R6\nBNE pixel\nRET")
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: neon FOLDER")
	}
	var e emitter
	for _, dot := range []bool{false, true} {
		e.convolve(4, dot)
		e.convolve(1, dot)
	}
	e.gather(1)
	e.gather(4)
	e.quantise()
	const head = "// Code generated by ../gen/integer/neon. DO NOT EDIT.\n\n//go:build !noasm\n"
	for name, text := range map[string]string{"kernels_arm64.s": head + e.assembly.String(), "kernels_arm64.go": head + "\npackage integer\n" + e.stubs.String()} {
		if err := os.WriteFile(filepath.Join(os.Args[1], name), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
