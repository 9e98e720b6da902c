package main

import "fmt"

// convolve emits a kernel for tiles of one panel. Its registers:
//
//	R0 x   R1 offsets   R4, R5 the rows' outs   R6, R7 their addends   R8 tiles   R9 xStep   R10 channels
//	R11 weights   R12 row   R13 passes   R14 rows   R15 bytes left in a row   R19… each pixel's input   V15 128s
func (e *emitter) convolve(pixels int, dot bool) {
	name := fmt.Sprintf("convolveU8Tile%dx16NEON", pixels)
	if dot {
		name += "Dot"
	}
	a := e.function(name, "x *byte, w *int8, offsets *int32, terms *float32, out, out2, addend, addend2 *byte, "+
		"tiles, rows, depth, xStep, xRow, panelBytes, channels int, top float32, paired, wide bool", 64*pixels)
	for register, name := range []string{0: "x", 1: "offsets", 4: "out", 5: "out2", 6: "addend", 7: "addend2", 8: "tiles", 9: "xStep", 10: "channels"} {
		if name != "" {
			e.line("MOVD %s, R%d", a[name], register)
		}
	}
	var tile []int
	for pixel := range pixels {
		tile = append(tile, 16+4*pixel)
	}
	each := func(first, format string) {
		e.line("%s", first)
		for _, sums := range tile {
			e.line(format, four(sums))
		}
	}
	stash := fmt.Sprintf("MOVD $stash-%d(SP), R23", 64*pixels)

	e.line("VMOVI $128, V15.B16\ntile:\nMOVD %s, R11\nMOVD R0, R12\nMOVD $0, R13", a["w"])
	each("MOVD R1, R23", "VLD1 (R23), %s")
	e.line("pass:\nMOVD %s, R14\nrow:\nMOVD %s, R15\nMOVD R12, R19", a["rows"], a["depth"])
	for pixel := 1; pixel < pixels; pixel++ {
		e.line("ADD R9, R%d, R%d", 18+pixel, 19+pixel)
	}
	e.line("group:")
	e.accumulate(tile, dot)
	e.line("SUBS $16, R15\nBNE group\nMOVD %s, R23\nADD R23, R12\nSUBS $1, R14\nBNE row", a["xRow"])
	e.line("MOVBU %s, R23\nCBZ R23, finish\nADD $1, R13\nCMP $2, R13\nBGT finish\nBEQ butterfly", a["paired"])
	each(stash, "VST1.P %s, 64(R23)")
	each("ADD $64, R1, R23", "VLD1 (R23), %s")
	e.line("B pass\nbutterfly:\n%s", stash)
	for _, sums := range tile {
		e.line("VLD1 (R23), %s", four(0))
		for v := range 4 {
			e.line("VSUB V%[1]d.S4, V%[2]d.S4, V%[3]d.S4\nVADD V%[1]d.S4, V%[2]d.S4, V%[1]d.S4", sums+v, v, 4+v)
		}
		e.line("VST1.P %s, 64(R23)", four(4))
	}
	e.line("B pass\nfinish:")
	e.store(tile, a["wide"])
	e.line("CMP $3, R13\nBLT next\nCBZ R5, next")
	e.line("MOVD R4, R23\nMOVD R5, R4\nMOVD R23, R5\nMOVD R6, R23\nMOVD R7, R6\nMOVD R23, R7\nBNE next") // the two rows take turns
	each(stash, "VLD1.P 64(R23), %s")
	e.line("B pass\nnext:\nMOVD $%d, R23\nMADD R23, R0, R9, R0\nSUBS $1, R8\nBNE tile\nRET", pixels)
}

// accumulate takes 16 bytes of each pixel. Both products are of signed bytes, so 128 comes off each input.
func (e *emitter) accumulate(tile []int, dot bool) {
	for pixel := range tile {
		e.line("VLD1.P 16(R%d), [V%d.B16]", 19+pixel, pixel)
	}
	for pixel := range tile {
		e.line("VEOR V15.B16, V%[1]d.B16, V%[1]d.B16", pixel)
	}
	for group := range 4 {
		weights := 4
		if dot {
			weights += 4 * (group % 2)
		}
		e.line("VLD1.P 64(R11), %s", four(weights))
		for pixel, sums := range tile {
			if dot {
				for v := range 4 {
					e.word(sdot(group), sums+v, weights+v, pixel)
				}
				continue
			}
			e.line("VDUP V%d.S[%d], V12.S4", pixel, group)
			for v := 0; v < 4; v += 2 {
				for i := range 4 {
					e.word([]opcode{smull, smull2}[i%2], 8+i, weights+v+i/2, 12)
				}
				e.line("VADDP V9.H8, V8.H8, V8.H8\nVADDP V11.H8, V10.H8, V10.H8")
				e.word(sadalp, sums+v, 8)
				e.word(sadalp, sums+v+1, 10)
			}
		}
	}
}

// store finishes the tile, and moves R4 and R6 past it.
func (e *emitter) store(tile []int, wide string) {
	for v := 16; v < 16+4*len(tile); v++ {
		e.word(scvtf, v, v)
	}
	e.apply(fmul, scaleAt, tile...)
	e.apply(fadd, biasAt, tile...)
	e.line("CBZ R6, store\nADD $%d, R3, R23\nVLD1 (R23), %s", addendScaleAt, four(0))
	for _, sums := range tile {
		e.line("VLD1 (R6), [V8.B16]\nADD R10, R6\nVUXTL2 V8.B16, V9.H8\nVUXTL V8.B8, V8.H8")
		e.line("VUXTL V8.H4, V4.S4\nVUXTL2 V8.H8, V5.S4\nVUXTL V9.H4, V6.S4\nVUXTL2 V9.H8, V7.S4")
		for v := range 4 {
			e.word(scvtf, 4+v, 4+v)
			e.word(fmul, 4+v, 4+v, v)
			e.word(fadd, sums+v, sums+v, 4+v)
		}
	}
	e.line("store:")
	e.apply(fmaxnm, floorAt, tile...)
	e.line("MOVBU %s, R23\nCBNZ R23, floats", wide)
	for _, sums := range tile {
		e.narrow(sums)
		e.line("VST1 [V%d.B16], (R4)\nADD R10, R4", sums)
	}
	e.line("B stored\nfloats:")
	for _, sums := range tile {
		e.line("VST1 %s, (R4)\nADD R10<<2, R4", four(sums))
	}
	e.line("stored:")
}
