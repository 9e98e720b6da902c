package engine

// Numbers is a type to compute in.
type Numbers uint8

// The types.
const (
	Float32  Numbers = iota
	BFloat16         // for the operands of products; sums, weights and what the caller sees stay float32
	Int8             // for inference, on a calibrated program
)

func (n Numbers) String() string { return [...]string{"float32", "bfloat16", "int8"}[n] }

// NumbersNamed undoes String.
func NumbersNamed(name string) (n Numbers, known bool) {
	for n = range Int8 + 1 {
		if n.String() == name {
			return n, true
		}
	}
	return Float32, false
}
