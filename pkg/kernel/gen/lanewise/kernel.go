package main

import (
	"fmt"
	"math"
	"slices"
)

// The widest vector has floatLanes floats, and the words of a group.
const floatLanes, groupLanes = 16, 32

// kernel describes what is done to each lane. A description runs once for each target, and records its instructions.
type kernel struct {
	name, doc string
	target    *target
	params    []*param
	// grouped kernels work on words, over listed groups of lanes. The others work on floats, over the first n.
	grouped bool
	half    int // which half of a vector of words the floats in hand stand for
	body    []*instruction
}

// param is an argument: a buffer with elements for each lane, a table that all lanes share, or a number.
type param struct {
	name, element string
	size          int    // of an element, in bytes
	buffer        bool   // a slice
	entries       int    // of a table
	bounded       bool   // a table that is a WavePlaces
	apart         offset // from one lane's elements to the next's
	reached       []offset
}

// offset is a number of elements: fixed, plus factor times a number, plus an entry of a table.
type offset struct {
	fixed, factor, entry int
	number, table        *param
}

func at(fixed int) offset                    { return offset{fixed: fixed} }
func times(factor int, number *param) offset { return offset{factor: factor, number: number} }
func listed(table *param, entry int) offset  { return offset{entry: entry, table: table} }

// instruction makes at most one vector. Its text is given its operands' names: the result's, then those of in.
type instruction struct {
	in   []*instruction
	text func(names ...string) string
	// void instructions make nothing, and tied ones overwrite their first operand.
	void, tied bool
	// uniform names a result that is the same in every pass.
	uniform string
	// memory, if set, is an x86 operand that can stand for the result, once the instructions in before have run.
	memory, before string
	// foldable instructions may take their last operand from memory.
	foldable bool
	// repeated constants have the same 32 bits in every lane.
	repeated bool
}

type (
	// float is a float32 in each lane.
	float struct {
		*kernel
		made *instruction
	}
	// word is an int16 in each lane. Its arithmetic wraps unless it says otherwise.
	word struct {
		*kernel
		made *instruction
	}
)

func (k *kernel) record(i instruction) *instruction {
	k.body = append(k.body, &i)
	return &i
}

func (k *kernel) declare(p param) *param {
	k.params = append(k.params, &p)
	return &p
}

func (k *kernel) buffer(name, element string, size int) *param {
	return k.declare(param{name: name, element: element, size: size, buffer: true, apart: at(1)})
}

func (k *kernel) bytes(name string) *param  { return k.buffer(name, "byte", 1) }
func (k *kernel) words(name string) *param  { return k.buffer(name, "int16", 2) }
func (k *kernel) floats(name string) *param { return k.buffer(name, "float32", 4) }

func (p *param) spaced(apart offset) *param {
	p.apart = apart
	return p
}

func (k *kernel) table(name, element string, entries int) *param {
	return k.declare(param{name: name, element: element, size: 4, entries: entries})
}

func (k *kernel) places(name string, entries int) *param  { return k.table(name, "int32", entries) }
func (k *kernel) factors(name string, entries int) *param { return k.table(name, "float32", entries) }

// pairs is a table of words, each with a value for even lanes and one for odd.
func (k *kernel) pairs(name string, entries int) *param { return k.table(name, "Pair", entries) }

func (k *kernel) number(name string) *param {
	return k.declare(param{name: name, element: "int", size: 8})
}

func (k *kernel) factor(name string) *param {
	return k.declare(param{name: name, element: "float32", size: 4})
}

func (k *kernel) pair(name string) *param {
	return k.declare(param{name: name, element: "Pair", size: 4})
}

// reach notes, for the checks, that n elements are used from an offset on.
func (p *param) reach(o offset, n int) {
	if o.fixed += n - 1; !slices.Contains(p.reached, o) {
		p.reached = append(p.reached, o)
	}
}

func (k *kernel) float(v float64) float {
	return float{k, k.constant(fmt.Sprintf("float32(%v)", float32(v)), math.Float32bits(float32(v)))}
}

func (k *kernel) word(v int16) word {
	return word{k, k.constant(fmt.Sprintf("int16(%d)", v), uint32(uint16(v))*0x10001)}
}

// sharedFloat and sharedWord give all lanes an entry of a table, or a number.
func (k *kernel) sharedFloat(p *param, entry int) float { return float{k, k.broadcast(p, entry, "")} }
func (k *kernel) sharedWord(p *param, entry int) word   { return word{k, k.broadcast(p, entry, "[i&1]")} }

func (k *kernel) loadFloat(p *param, o offset) float { return float{k, k.load(p, o)} }
func (k *kernel) loadWord(p *param, o offset) word   { return word{k, k.load(p, o)} }
func (a float) storeIn(p *param, o offset)           { a.store(p, o, a.made) }
func (a word) storeIn(p *param, o offset)            { a.store(p, o, a.made) }

// operation is one instruction on every target. The Go assembler knows few of NEON's, so they go by their encodings.
type operation struct {
	plain, x86, neon string
	encoding         uint32
}

func (a float) with(b float, o operation) float { return float{a.kernel, a.apply(o, a.made, b.made)} }
func (a word) with(b word, o operation) word    { return word{a.kernel, a.apply(o, a.made, b.made)} }

func (a float) plus(b float) float {
	return a.with(b, operation{"%s + %s", "VADDPS", "FADD.4S", 0x4e20d400})
}
func (a float) minus(b float) float {
	return a.with(b, operation{"%s - %s", "VSUBPS", "FSUB.4S", 0x4ea0d400})
}
func (a float) min(b float) float {
	return a.with(b, operation{"min(%s, %s)", "VMINPS", "FMIN.4S", 0x4ea0f400})
}
func (a float) max(b float) float {
	return a.with(b, operation{"max(%s, %s)", "VMAXPS", "FMAX.4S", 0x4e20f400})
}

// times rounds alike on every target, since the conversion keeps Go from fusing it with a sum.
func (a float) times(b float) float {
	return a.with(b, operation{"float32(%s * %s)", "VMULPS", "FMUL.4S", 0x6e20dc00})
}

// plusProduct rounds once, except in plain Go, where that depends on the processor.
func (a float) plusProduct(b, c float) float {
	return float{a.kernel, a.apply(operation{"%s + %s*%s", "VFMADD231PS", "FMLA.4S", 0x4e20cc00}, a.made, b.made, c.made)}
}

func (a float) abs() float {
	if a.target.plain() {
		return float{a.kernel, a.apply(operation{plain: "max(%[1]s, -%[1]s)"}, a.made)}
	}
	return float{a.kernel, a.apply(and, a.made, a.constant("", math.MaxInt32))}
}

var and = operation{"%s & %s", "VANDPS", "AND.16B", 0x4e201c00}

func (a word) and(b word) word { return a.with(b, and) }
func (a word) xor(b word) word {
	return a.with(b, operation{"%s ^ %s", "VXORPS", "EOR.16B", 0x6e201c00})
}
func (a word) plus(b word) word {
	return a.with(b, operation{"%s + %s", "VPADDW", "ADD.8H", 0x4e608400})
}
func (a word) minus(b word) word {
	return a.with(b, operation{"%s - %s", "VPSUBW", "SUB.8H", 0x6e608400})
}
func (a word) times(b word) word {
	return a.with(b, operation{"%s * %s", "VPMULLW", "MUL.8H", 0x4e609c00})
}
func (a word) min(b word) word {
	return a.with(b, operation{"min(%s, %s)", "VPMINSW", "SMIN.8H", 0x4e606c00})
}
func (a word) max(b word) word {
	return a.with(b, operation{"max(%s, %s)", "VPMAXSW", "SMAX.8H", 0x4e606400})
}

// upTo adds, and stops at the ends of the range.
func (a word) upTo(b word) word {
	return a.with(b, operation{"saturatingSum(%s, %s)", "VPADDSW", "SQADD.8H", 0x4e600c00})
}

// share is a·b / 2¹⁵, rounded. Targets differ only if both are −2¹⁵.
func (a word) share(b word) word {
	return a.with(b, operation{"share(%s, %s)", "VPMULHRSW", "SQRDMULH.8H", 0x6e60b400})
}

func (a word) abs() word {
	return word{a.kernel, a.apply(operation{"max(%[1]s, -%[1]s)", "VPABSW", "ABS.8H", 0x4e60b800}, a.made)}
}

func (a word) shiftLeft(n uint32) word {
	return word{a.kernel, a.shift(operation{"%s << %d", "VPSLLW", "SHL.8H", 0x4f005400 | (16+n)<<16}, a.made, n)}
}

func (a word) shiftRight(n uint32) word {
	return word{a.kernel, a.shift(operation{"%s >> %d", "VPSRAW", "SSHR.8H", 0x4f000400 | (32-n)<<16}, a.made, n)}
}

// below is all ones where a < b, and otherwise zero. Their difference must fit a word.
func (a word) below(b word) word { return a.minus(b).shiftRight(15) }
