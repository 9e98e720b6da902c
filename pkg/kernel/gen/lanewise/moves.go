package main

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file has the steps that each target takes in its own way: moving values, and changing their type.

func (k *kernel) formatted(format string, in ...*instruction) *instruction {
	return k.record(instruction{in: in, text: func(names ...string) string {
		text := format
		for i, name := range names {
			text = strings.ReplaceAll(text, fmt.Sprintf("{%d}", i), name)
			if k.target.x86() {
				text = strings.NewReplacer(fmt.Sprintf("{%dx}", i), "X"+name[1:], fmt.Sprintf("{%dy}", i), "Y"+name[1:]).Replace(text)
			}
			text = strings.ReplaceAll(text, fmt.Sprintf("{%df}", i), "F"+name[1:])
		}
		return text
	}})
}

func (k *kernel) effect(format string, in ...*instruction) { k.formatted(format, in...).void = true }

func (k *kernel) apply(o operation, in ...*instruction) *instruction {
	tied := len(in) == 3
	return k.record(instruction{in: in, tied: tied, foldable: k.target.x86(), text: func(names ...string) string {
		if k.target.plain() {
			var operands []any
			for _, name := range names[1:] {
				operands = append(operands, name)
			}
			return names[0] + " := " + fmt.Sprintf(o.plain, operands...)
		}
		if tied {
			names = names[1:]
		}
		if k.target.x86() {
			slices.Reverse(names)
			if k.target.width == 64 && in[len(in)-1].repeated && strings.HasSuffix(o.x86, "PS") && strings.HasSuffix(names[0], "(SB)") {
				return o.x86 + ".BCST " + strings.Join(names, ", ")
			}
			return o.x86 + " " + strings.Join(names, ", ")
		}
		encoding := o.encoding
		for i, name := range names {
			register, _ := strconv.Atoi(name[1:]) // the allocator wrote it
			encoding |= uint32(register) << [...]int{0, 5, 16}[i]
		}
		return fmt.Sprintf("WORD $0x%08x // %s %s", encoding, o.neon, strings.Join(names, ", "))
	}})
}

func (k *kernel) shift(o operation, a *instruction, n uint32) *instruction {
	o.plain, o.x86, o.neon = strings.Replace(o.plain, "%d", fmt.Sprint(n), 1), fmt.Sprintf("%s $%d,", o.x86, n), fmt.Sprintf("%s #%d", o.neon, n)
	shifted := k.apply(o, a)
	shifted.foldable = false
	return shifted
}

// constant repeats some lanes across a vector.
func (k *kernel) constant(plain string, lanes ...uint32) *instruction {
	var made *instruction
	switch place := k.target.pooled(lanes); {
	case k.target.plain():
		return k.formatted("{0} := " + plain)
	case k.target.x86():
		operand := fmt.Sprintf("%s<>+%d(SB)", k.target.poolName(), place)
		// The linker aligns the pool to only half of the widest vector, so loading one lane is faster than loading all.
		load := "VMOVUPS "
		if len(lanes) == 1 {
			load = "VBROADCASTSS "
		}
		made = k.formatted(load + operand + ", {0}")
		made.memory, made.repeated = operand, len(lanes) == 1
	default:
		made = k.formatted(fmt.Sprintf("FMOVQ %d(%s), {0f}", place, neonPool))
	}
	made.uniform = fmt.Sprint(lanes)
	return made
}

func (k *kernel) broadcast(p *param, entry int, parity string) *instruction {
	var made *instruction
	switch t := k.target; {
	case t.plain() && p.entries == 0:
		made = k.formatted("{0} := " + p.name + parity)
	case t.plain():
		made = k.formatted(fmt.Sprintf("{0} := %s[%d]%s", p.name, entry, parity))
	case t.x86() && p.entries == 0:
		made = k.formatted("VBROADCASTSS " + k.argument(p) + ", {0}")
	case t.x86():
		made = k.formatted(fmt.Sprintf("VBROADCASTSS %d(%s), {0}", 4*entry, k.register(p)))
	case p.entries == 0:
		made = k.formatted("MOVWU " + k.argument(p) + ", R0\nVDUP R0, {0}.S4")
	default:
		made = k.formatted(fmt.Sprintf("ADD $%d, %s, R0\nVLD1R (R0), [{0}.S4]", 4*entry, k.register(p)))
	}
	made.uniform = fmt.Sprint(p.name, entry)
	return made
}

// sum returns an offset as Go.
func (o offset) sum() string {
	terms := ""
	if o.number != nil && o.factor != 0 {
		terms += strings.Replace(fmt.Sprintf("+%d*%s", o.factor, o.number.name), "+1*", "+", 1)
	}
	if o.table != nil {
		entries := o.table.name
		if o.table.bounded {
			entries += ".at"
		}
		terms += fmt.Sprintf("+int(%s[%d])", entries, o.entry)
	}
	if o.fixed != 0 {
		terms += fmt.Sprintf("+%d", o.fixed)
	}
	return terms
}

// scaled returns, as Go, the first element of a lane.
func (o offset) scaled(lane string) string {
	if o == at(1) {
		return lane
	}
	return lane + "*" + o.sum()[1:]
}

// address returns the operand for a place in the current vector's first lane, and what must come before it.
func (k *kernel) address(p *param, o offset) (before, operand string) {
	t := k.target
	if t.plain() {
		return "", fmt.Sprintf("%s[%s%s]", p.name, p.apart.scaled("i"), o.sum())
	}
	base, displacement := k.register(p), o.fixed*p.size+k.half*t.width
	switch {
	case o.table != nil && t.x86():
		before = fmt.Sprintf("MOVL %d(%s), AX\n", 4*o.entry, k.register(o.table))
	case o.table != nil:
		before = fmt.Sprintf("MOVWU %d(%s), R0\n", 4*o.entry, k.register(o.table))
	case o.factor == 0:
		return "", fmt.Sprintf("%d(%s)", displacement, base)
	case t.x86():
		before = fmt.Sprintf("IMUL3Q $%d, %s, AX\n", o.factor, k.register(o.number))
	default:
		before = fmt.Sprintf("MOVD $%d, R0\nMUL %s, R0\n", o.factor, k.register(o.number))
	}
	if t.x86() {
		return before, fmt.Sprintf("%d(%s)(AX*%d)", displacement, base, p.size)
	}
	return before + fmt.Sprintf("ADD R0<<%d, %s, R0\n", p.size/2, base), fmt.Sprintf("%d(R0)", displacement)
}

// move records the one of three forms that suits the target, with @ standing for the place.
func (k *kernel) move(p *param, o offset, plain, x86, neon string, in ...*instruction) *instruction {
	before, operand := k.address(p, o)
	return k.formatted(before+strings.ReplaceAll(k.target.choose(plain, x86, neon), "@", operand), in...)
}

func (k *kernel) load(p *param, o offset) *instruction {
	p.reach(o, 1)
	made := k.move(p, o, "{0} := @", "VMOVUPS @, {0}", "FMOVQ @, {0f}")
	if k.target.x86() {
		made.before, made.memory = k.address(p, o)
	}
	return made
}

func (k *kernel) store(p *param, o offset, a *instruction) {
	p.reach(o, 1)
	k.move(p, o, "@ = {1}", "VMOVUPS {1}, @", "FMOVQ {1f}, @", a).void = true
}

// pick fills each 32-bit lane's low byte with one from the same 16 bytes of a, and clears the others.
func (k *kernel) pick(a *instruction, from func(lane int) int) *instruction {
	lanes := make([]uint32, k.target.width/4)
	for i := range lanes {
		lanes[i] = binary.LittleEndian.Uint32([]byte{byte(from(i)), 0x80, 0x80, 0x80})
	}
	return k.apply(shuffle, a, k.constant("", lanes...))
}

var (
	shuffle  = operation{"", "VPSHUFB", "TBL.16B", 0x4e000000}
	toFloat  = operation{"float32(%s)", "VCVTDQ2PS", "SCVTF.4S", 0x4e21d800}
	truncate = operation{"int32(%s)", "VCVTTPS2DQ", "FCVTZS.4S", 0x4ea1b800}
)

func (k *kernel) loadByte(p *param, o offset) float {
	p.reach(o, 1)
	made := k.move(p, o, "{0} := @", "VPMOVZXBD @, {0}", "FMOVS @, {0f}")
	if k.target.neon() {
		made = k.pick(made, func(lane int) int { return lane })
	}
	return float{k, k.apply(toFloat, made)}
}

func (k *kernel) loadWordAsFloat(p *param, o offset) float {
	p.reach(o, 1)
	made := k.move(p, o, "{0} := @", "VPMOVSXWD @, {0}", "FMOVD @, {0f}")
	if k.target.neon() {
		made = k.apply(operation{neon: "SXTL.4S", encoding: 0x0f10a400}, made)
	}
	return float{k, k.apply(toFloat, made)}
}

// storeByte writes a 32-bit integer from 0 to 255.
func (k *kernel) storeByte(p *param, whole *instruction) {
	p.reach(at(0), 1)
	if t := k.target; !t.plain() && t.width < 64 {
		whole = k.apply(shuffle, whole, k.constant("", 0x0c080400))
	}
	x86 := "VPMOVDB {1}, @"
	if k.target.width == 32 {
		whole = k.formatted("VPERMQ $0x08, {1}, {0}", whole)
		whole, x86 = k.formatted("VPSHUFD $0x08, {1}, {0}", whole), "VMOVQ {1x}, @"
	}
	k.move(p, at(0), "@ = byte({1})", x86, "FMOVS {1f}, @", whole).void = true
}

// quarters makes an x86 vector of 16 bytes from each of several places.
func (k *kernel) quarters(p *param, place func(quarter int) offset) *instruction {
	text := ""
	for quarter := range k.target.width / 16 {
		before, operand := k.address(p, place(quarter))
		switch {
		case quarter == 0:
			text = before + "VMOVUPS " + operand + ", {0x}"
		case k.target.width == 32:
			text += "\n" + before + "VINSERTF128 $1, " + operand + ", {0}, {0}"
		default:
			text += fmt.Sprintf("\n%sVINSERTF32X4 $%d, %s, {0}, {0}", before, quarter, operand)
		}
	}
	return k.formatted(text)
}

// loadTriples reads a vector's pixels from a buffer whose lanes are three bytes apart, and nothing past them.
// A lane's lies at tripleOf in its own 16 bytes.
func (k *kernel) loadTriples(p *param, first int) *instruction {
	p.reach(at(first), 3)
	if k.target.neon() {
		return k.apply(operation{neon: "ZIP1.2D", encoding: 0x4ec03800}, k.move(p, at(first), "", "", "FMOVD @, {0f}"), k.move(p, at(first+8), "", "", "FMOVS @, {0f}"))
	}
	// Of each eight pixels' 24 bytes, one quarter holds 0 to 15 and the next 8 to 23.
	return k.quarters(p, func(quarter int) offset { return at(first + quarter/2*24 + quarter%2*8) })
}

func tripleOf(lane int) int { return lane%8*3 - lane%8/4*8 }

// loadPixel reads red, green and blue.
func (k *kernel) loadPixel(p *param, first int) (rgb [3]float) {
	if k.target.plain() {
		return [3]float{k.loadByte(p, at(first)), k.loadByte(p, at(first+1)), k.loadByte(p, at(first+2))}
	}
	all := k.loadTriples(p, first)
	for c := range rgb {
		rgb[c] = float{k, k.apply(toFloat, k.pick(all, func(lane int) int { return tripleOf(lane) + c }))}
	}
	return rgb
}

// loadChannels fills the four bytes of each 32-bit lane with the given channels of its pixel.
func (k *kernel) loadChannels(p *param, first int, channels ...int) *instruction {
	lanes := make([]uint32, k.target.width/4)
	for i := range lanes {
		for j, c := range channels {
			lanes[i] |= uint32(tripleOf(i)+c) << (8 * j)
		}
	}
	return k.apply(shuffle, k.loadTriples(p, first), k.constant("", lanes...))
}

// loadFour reads four floats in a row for each lane, from a buffer whose lanes lie apart.
func (k *kernel) loadFour(p *param, first int) (four [4]float) {
	p.reach(at(first), 4)
	var rows [4]*instruction
	for i := range rows {
		ofLane := func(lane int) offset {
			return offset{fixed: first + lane*p.apart.fixed, factor: lane * p.apart.factor, number: p.apart.number}
		}
		switch t := k.target; {
		case t.plain():
			four[i] = k.loadFloat(p, at(first+i))
		case t.x86():
			rows[i] = k.quarters(p, func(quarter int) offset { return ofLane(4*quarter + i) })
		default:
			rows[i] = k.move(p, ofLane(i), "", "", "FMOVQ @, {0f}")
		}
	}
	if k.target.plain() {
		return four
	}
	low, high := operation{"", "VUNPCKLPS", "ZIP1.4S", 0x4e803800}, operation{"", "VUNPCKHPS", "ZIP2.4S", 0x4e807800}
	for range 2 {
		rows = [4]*instruction{k.apply(low, rows[0], rows[2]), k.apply(high, rows[0], rows[2]), k.apply(low, rows[1], rows[3]), k.apply(high, rows[1], rows[3])}
	}
	for i, made := range rows {
		four[i] = float{k, made}
	}
	return four
}

// bitsOf is a float as a 32-bit integer.
func (k *kernel) bitsOf(a float) *instruction {
	if k.target.plain() {
		return k.formatted("{0} := int32(math.Float32bits({1}))", a.made)
	}
	return a.made
}

// whole rounds a float, which must fit a word, towards zero.
func (k *kernel) whole(of func() float) word {
	return k.narrow(func() *instruction { return k.apply(truncate, of().made) })
}

// top is a float's upper 16 bits: for a positive one, about 128 times its logarithm, plus that of 1.
func (k *kernel) top(of func() float) word {
	return k.narrow(func() *instruction {
		return k.shift(operation{"%s >> %d", "VPSRAD", "SSHR.4S", 0x4f000400 | (64-16)<<16}, k.bitsOf(of()), 16)
	})
}

// narrow works out 32-bit integers for each half of a vector of words, and joins them.
func (k *kernel) narrow(of func() *instruction) word {
	low := of()
	if k.target.plain() {
		return word{k, k.formatted("{0} := int16({1})", low)}
	}
	k.half = 1
	high := of()
	k.half = 0
	joined := k.apply(operation{"", "VPACKSSDW", "UZP1.8H", 0x4e401800}, low, high)
	switch k.target.width {
	case 32:
		joined = k.formatted("VPERMQ $0xd8, {1}, {0}", joined)
	case 64:
		joined = k.formatted("VPERMQ {1}, {2}, {0}", joined, k.constant("", 0, 0, 2, 0, 4, 0, 6, 0, 1, 0, 3, 0, 5, 0, 7, 0))
	}
	return word{k, joined}
}

// increment adds one to an entry of a table: first, plus one element of indices, which the kernel must have stored itself.
func (k *kernel) increment(table *param, first int, indices *param, o offset) {
	k.move(indices, o,
		fmt.Sprintf("%s[@+%d]++", table.name, first),
		fmt.Sprintf("MOVL @, AX\nINCL %d(%s)(AX*4)", 4*first, k.register(table)),
		fmt.Sprintf("MOVWU @, R0\nADD R0<<2, %s, R0\nMOVWU %d(R0), %s\nADD $1, %[3]s\nMOVW %[3]s, %[2]d(R0)", k.register(table), 4*first, neonSpare),
	).void = true
}

// stopAt ends the work on a lane if a number is no more than n.
func (k *kernel) stopAt(number *param, n int) {
	if k.target.plain() {
		k.effect(fmt.Sprintf("if %s <= %d {\ncontinue\n}", number.name, n))
		return
	}
	k.effect(fmt.Sprintf(k.target.choose("", "CMPQ %s, $%d\nJLE next", "CMP $%[2]d, %[1]s\nBLE next"), k.register(number), n))
}

// prefetch asks the cache for a place, which may lie outside the buffer.
func (k *kernel) prefetch(p *param, o offset) {
	if !k.target.plain() {
		k.move(p, o, "", "PREFETCHT0 @", "PRFM @, PLDL1KEEP").void = true
	}
}
