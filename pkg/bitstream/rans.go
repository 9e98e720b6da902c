package bitstream

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

// The entropy coder is rANS, with a 63-bit state that moves 32 bits at a time.
const (
	probabilityBits = 15
	probabilityOne  = 1 << probabilityBits
	refillBelow     = 1 << 31
	// The writer starts here and not at refillBelow, which saves two bytes a chunk.
	firstState = probabilityOne

	// Numbers below 16 are symbols. Each octave above is four symbols, which raw bits then refine.
	symbols       = 64
	directSymbols = 16
)

// distribution is one context's probabilities.
type distribution struct {
	guesses [64]uint8 // the symbol at the start of each 64th of the range
	starts  [symbols + 1]uint16
}

const guessShift = probabilityBits - 6

func (d *distribution) set(frequencies []uint16) {
	guess := 0
	for s, f := range frequencies {
		d.starts[s+1] = d.starts[s] + f
		for ; guess<<guessShift < int(d.starts[s+1]); guess++ {
			d.guesses[guess] = uint8(s)
		}
	}
}

// token is a symbol in its context, and the raw bits that follow it.
type token struct {
	context       uint16
	raw           uint16
	symbol, width uint8
}

// numberToken splits a number below 65536.
func numberToken(context int, n uint32) token {
	if n < directSymbols {
		return token{context: uint16(context), symbol: uint8(n)}
	}
	width := uint32(bits.Len32(n) - 3)
	return token{context: uint16(context), symbol: uint8(4 + 4*width + n>>width), width: uint8(width), raw: uint16(n & (1<<width - 1))}
}

// reciprocals holds ⌈2^(63+⌈log₂f⌉) / f⌉, which divides any 63-bit number by f exactly, and in half the time.
var reciprocals = sync.OnceValue(func() *[probabilityOne]uint64 {
	var table [probabilityOne]uint64
	for f := uint64(1); f < probabilityOne; f++ {
		shift := bits.Len64(f - 1)
		table[f], _ = bits.Div64(1<<shift>>1, uint64(1<<63)<<shift+f-1, f)
	}
	return &table
})

// appendTokens codes tokens last to first, so that they decode first to last. words is scratch memory.
func appendTokens(dst []byte, tokens []token, distributions *[contexts]distribution, words *[]uint32) []byte {
	x, emitted, inverse := uint64(firstState), (*words)[:0], reciprocals()
	for i := len(tokens) - 1; i >= 0; i-- {
		t := &tokens[i]
		starts := &distributions[t.context].starts
		start := uint64(starts[t.symbol%symbols])
		frequency := uint64(starts[t.symbol%symbols+1]) - start
		if x >= frequency<<((63-probabilityBits-t.width)&63) {
			emitted = append(emitted, uint32(x))
			x >>= 32
		}
		x = x<<(t.width&63) | uint64(t.raw)
		quotient, _ := bits.Mul64(x<<1, inverse[frequency%probabilityOne])
		x += start + quotient>>((bits.Len32(uint32(2*frequency-1)|1)-1)&63)*(probabilityOne-frequency)
	}
	for ; x >= 1<<24; x >>= 32 {
		emitted = append(emitted, uint32(x))
	}
	// The state's top part takes only the bytes that it needs. The reader infers how many from the length.
	for ; x > 0; x >>= 8 {
		dst = append(dst, byte(x))
	}
	for i := len(emitted) - 1; i >= 0; i-- {
		dst = binary.LittleEndian.AppendUint32(dst, emitted[i])
	}
	*words = emitted
	return dst
}

// source is the reader's state. Whatever its input it yields numbers, and it reports afterwards whether they were real.
type source struct {
	x    uint64
	rest []byte
}

func newSource(data []byte) source {
	s := source{rest: data[len(data)%4:]}
	for i, b := range data[:len(data)%4] {
		s.x |= uint64(b) << (8 * i)
	}
	s.x = s.refilled(s.refilled(s.x))
	return s
}

func (s *source) refilled(x uint64) uint64 {
	if x < refillBelow && len(s.rest) >= 4 {
		x = x<<32 | uint64(binary.LittleEndian.Uint32(s.rest))
		s.rest = s.rest[4:]
	}
	return x
}

// symbol takes one symbol from the state x.
func (d *distribution) symbol(x uint64) (uint32, uint64) {
	slot := uint16(x) % probabilityOne
	s := d.guesses[slot>>guessShift] % symbols
	for slot >= d.starts[s+1] {
		s = (s + 1) % symbols
	}
	start := d.starts[s]
	return uint32(s), uint64(d.starts[s+1]-start)*(x>>probabilityBits) + uint64(slot-start)
}

// refine takes a symbol's raw bits from the state x, and returns the number.
func refine(symbol uint32, x uint64) (uint32, uint64) {
	if symbol < directSymbols {
		return symbol, x
	}
	width := symbol/4 - 2
	return (4+symbol%4)<<width | uint32(x)&(1<<width-1), x >> width
}

func (s *source) number(d *distribution) int {
	n, x := refine(d.symbol(s.x))
	s.x = s.refilled(x)
	return int(n)
}

// overrun reports whether more was read than was written.
func (s *source) overrun() bool { return s.x < firstState }

// finished reports whether exactly what was written has been read.
func (s *source) finished() bool { return s.x == firstState && len(s.rest) == 0 }

// zigzag maps 0, 1, −1, 2, −2 … to 0, 1, 2, 3, 4 ….
func zigzag(v int) uint32 { return uint32(-v<<1 ^ -v>>31) }

func unzigzag(n int) int { return -(n>>1 ^ -(n & 1)) }
