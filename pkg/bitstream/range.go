package bitstream

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/sparsight/sparsight/pkg/kernel/lanewise"
)

// The entropy coder is a range coder, with a window of 64 bits that moves 32 at a time.
// Each step codes a symbol, and then a tail that divides the symbol's share: a sign, or some raw bits.
const (
	probabilityBits = 15
	probabilityOne  = 1 << probabilityBits
	tailBits        = 8
	tailOne         = 1 << tailBits
	stepBits        = probabilityBits + tailBits
	refillBelow     = 1 << 32

	// Numbers below 32 are symbols. Each octave above is four symbols, which raw bits then refine.
	// A context's shares then take five lines of cache, so that the first lines of many do not compete.
	symbols       = 80
	directSymbols = 32
)

// share is a symbol's part of probabilityOne, or a tail's of tailOne.
// It is one number, since that loads faster than two.
type share uint32

func newShare(start, size uint16) share { return share(start)<<16 | share(size) }

func (s share) start() uint64 { return uint64(s >> 16) }
func (s share) size() uint64  { return uint64(uint16(s)) }

// with returns the part of a step's range that a symbol has with a tail.
func (s share) with(tail share) (start, size uint64) {
	size = s.size()
	return s.start()<<tailBits + size*tail.start(), size * tail.size()
}

// token is a symbol and its tail, as indices of their shares, and the lane of the block that it tells of.
type token struct {
	symbol     uint32
	tail, lane uint16
}

// The first tails are raw bits: a one, then the bits. Signs follow.
const (
	noTail    = 1
	firstSign = 2 * tailOne
	tails     = 1 << 13
)

// split returns the symbol of a number below 2¹⁷, and how many raw bits follow it.
func split(n uint32) (symbol, width uint32) {
	if n < directSymbols {
		return n, 0
	}
	width = uint32(bits.Len32(n) - 3)
	return 16 + 4*width + n>>width, width
}

func numberSymbol(context int, symbol uint32) uint32 {
	return firstNumber + uint32(context)*symbols + symbol
}

// smallNumber is the token of a number below directSymbols. Loops use it to spare a call.
func smallNumber(context int, n uint32, lane int) token {
	return token{numberSymbol(context, n), noTail, uint16(lane)}
}

// appendNumber adds one token, and another for any raw bits that do not fit a tail.
func appendNumber(dst []token, context int, n uint32, lane int) []token {
	symbol, width := split(n)
	raw := func(n, width uint32) uint16 { return uint16(1<<width | n&(1<<width-1)) }
	dst = append(dst, token{numberSymbol(context, symbol), raw(n, min(width, tailBits)), uint16(lane)})
	if width > tailBits {
		dst = append(dst, token{certainSymbol, raw(n>>tailBits, width-tailBits), uint16(lane)})
	}
	return dst
}

// window is the part of the range that is still being worked on, and the carries that have left it.
type window struct{ low, span, carries uint64 }

// narrowed goes to a part of the range.
func (w window) narrowed(start, size uint64) window {
	w.span >>= stepBits
	low, carry := bits.Add64(w.low, w.span*start, 0)
	return window{low, w.span * size, w.carries + carry}
}

// sink is the writer's state.
type sink struct {
	coder *Coder
	window
	// words are those that have left the window, after one that stays zero. Each may hold carries for the one before.
	words   []uint64
	last    int
	escapes bool
}

func (s *sink) open() {
	s.window, s.words, s.last = window{span: math.MaxUint64}, append(s.words[:0], 0), 0
}

// reserve makes room for some tokens, so that the loops make no calls.
func (s *sink) reserve(tokens int) {
	s.words = slices.Grow(s.words[:s.last+1], tokens)[:s.last+1+tokens]
}

// moved shifts a word out of a window that has grown narrow.
func (s *sink) moved(w window) window {
	s.words[s.last] += w.carries
	s.last++
	s.words[s.last] = w.low >> 32
	return window{w.low << 32, w.span << 32, 0}
}

func (s *sink) take(tokens []token) {
	s.reserve(len(tokens))
	c, w := s.coder, s.window
	// Many shares have left the cache, and a loop of their own waits for several at once.
	for i := range tokens {
		tokens[i].symbol = uint32(c.shares[tokens[i].symbol])
	}
	for i := range tokens {
		if w = w.narrowed(share(tokens[i].symbol).with(c.tails[tokens[i].tail%tails])); w.span < refillBelow {
			w = s.moved(w)
		}
	}
	s.window = w
}

func (s *sink) takeAC(lanes []uint16, v *verdicts) (going int, escapes bool) {
	s.reserve(len(lanes))
	c, w := s.coder, s.window
	s.escapes = false
	for _, lane := range lanes {
		lanes[going] = lane
		symbol, sign := v.of(lane)
		going += goesOn(sign)
		if ^symbol%lanewise.Magnitudes == 0 {
			s.escapes = true
		}
		if w = w.narrowed(c.shares[symbol].with(c.tails[sign%tails])); w.span < refillBelow {
			w = s.moved(w)
		}
	}
	s.window = w
	return going, s.escapes
}

// spareBytes is how many of the window's last bytes are left out at the end, and read as zeros.
func spareBytes(span uint64) int { return (bits.Len64(span) - 1) / 8 }

// appendTo ends the stream with the first number in range that needs no more bytes.
func (s *sink) appendTo(dst []byte) []byte {
	spare := spareBytes(s.span)
	last, carry := bits.Add64(s.low, 1<<(8*spare)-1, 0)
	carry += s.carries
	for i := s.last; i > 0; i-- {
		s.words[i] += carry
		carry = s.words[i] >> 32
	}
	for _, word := range s.words[1 : s.last+1] {
		dst = binary.BigEndian.AppendUint32(dst, uint32(word))
	}
	dst = binary.BigEndian.AppendUint64(dst, last)
	return dst[:len(dst)-spare]
}

// source is the reader's state. Whatever its input it yields numbers, and it reports afterwards whether they were real.
type source struct {
	coder      *Coder
	code, span uint64
	data       []byte
	read       int
}

func (s *source) open(data []byte) {
	s.data, s.read, s.span = data, 0, math.MaxUint64
	s.code = s.word()<<32 | s.word()
}

func (s *source) word() uint64 {
	var word uint64
	for range 4 {
		if word <<= 8; s.read < len(s.data) {
			word |= uint64(s.data[s.read])
		}
		s.read++
	}
	return word
}

// likeliest is how many symbols early tells apart.
const likeliest = 4

// early returns which of the first shares holds a code, or likeliest. It neither divides nor branches.
// It is given half the code, and half the unit of a symbol, so that their differences have a sign.
func early(s *[likeliest + 1]share, code, unit uint64) uint64 {
	return likeliest - (code-unit*uint64(s[1]>>16))>>63 - (code-unit*uint64(s[2]>>16))>>63 - ((code-unit*uint64(s[3]>>16))>>63 + (code-unit*uint64(s[4]>>16))>>63)
}

// late is for a code that early could not place.
func late(shares []share, code, unit uint64) uint64 {
	symbol := likeliest
	for symbol+1 < len(shares) && code >= unit<<tailBits*shares[symbol+1].start() {
		symbol++
	}
	return uint64(symbol)
}

// pass goes past a part of the range.
func (s *source) pass(start, size uint64) {
	unit := s.span >> stepBits
	s.code, s.span = s.code-unit*start, unit*size
}

func (s *source) refill() {
	if s.span < refillBelow {
		s.code, s.span = s.code<<32|s.word(), s.span<<32
	}
}

func (s *source) number(context int) int {
	shares, unit := s.coder.shares[numberSymbol(context, 0):][:symbols], s.span>>stepBits
	// The next context waits on this number, unless the processor can guess it.
	if zero := unit << tailBits * shares[0].size(); s.code < zero && zero >= refillBelow {
		s.span = zero
		return 0
	}
	symbol := early((*[likeliest + 1]share)(shares), s.code>>1, unit<<(tailBits-1))
	if symbol == likeliest {
		symbol = late(shares, s.code, unit)
	}
	if symbol < directSymbols {
		s.pass(shares[symbol].start()<<tailBits, shares[symbol].size()<<tailBits)
		s.refill()
		return int(symbol)
	}
	width := symbol/4 - 5
	raw := s.raw(shares[symbol], min(width, tailBits))
	if width > tailBits {
		raw |= s.raw(s.coder.shares[certainSymbol], width-tailBits) << tailBits
	}
	return int((4+symbol%4)<<width | raw)
}

// raw reads the bits in a symbol's tail.
func (s *source) raw(symbol share, width uint64) uint64 {
	within := s.code/(s.span>>stepBits) - symbol.start()<<tailBits
	raw := min(within/symbol.size(), tailOne-1) >> (tailBits - width)
	s.pass(symbol.with(s.coder.tails[1<<width|raw]))
	s.refill()
	return raw
}

// overrun reports whether more was read than was written.
func (s *source) overrun() bool { return s.read-spareBytes(s.span) > len(s.data) }

// finished reports whether the stream ends as a writer would have ended it here.
func (s *source) finished() bool {
	return s.read-spareBytes(s.span) == len(s.data) && s.code>>(8*spareBytes(s.span)) == 0
}

// zigzag maps 0, 1, −1, 2, −2 … to 0, 1, 2, 3, 4 ….
func zigzag(v int) uint32 { return uint32(-v<<1 ^ -v>>31) }

func unzigzag(n int) int { return -(n>>1 ^ -(n & 1)) }
