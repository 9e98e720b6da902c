package kernel

// Product describes C = A·B + Bias + Addend, followed by an optional ReLU.
// Strides count float32s. Swapping ARow and ACol transposes A at no cost.
type Product struct {
	M, N, K    int // N is a multiple of Lanes
	A          []float32
	ARow, ACol int
	B          []float32
	BRow       int
	C          []float32
	CRow       int
	Bias       []float32 // one per column, or nil
	Addend     []float32 // laid out like C, or nil; it may be C itself
	ReLU       bool
	Ahead      []float32 // memory that is wanted soon, to be fetched into the cache meanwhile; or nil
	Paired     bool      // A and B hold pairs of bfloat16s, and K counts those
}

// Multiply computes p. K must be positive.
func (s Set) Multiply(p *Product) {
	if p.M == 0 {
		return
	}
	requireLanes(p.N)
	if p.K <= 0 || min(p.M, p.ARow, p.ACol, p.BRow, p.CRow) < 0 {
		panic("kernel: bad product dimensions")
	}
	lastOfC := (p.M-1)*p.CRow + p.N - 1
	_, _, _ = p.A[(p.M-1)*p.ARow+(p.K-1)*p.ACol], p.B[(p.K-1)*p.BRow+p.N-1], p.C[lastOfC]
	if p.Bias != nil {
		_ = p.Bias[p.N-1]
	}
	if p.Addend != nil {
		_ = p.Addend[lastOfC]
	}
	s.multiply(p)
}

// MultiplySymmetric is Multiply, in about half the time, for a dense square C that is known to come out symmetric.
func (s Set) MultiplySymmetric(p *Product) {
	const strip = 2 * Lanes
	if p.M != p.N || p.CRow != p.N || p.Bias != nil {
		panic("kernel: the product cannot be symmetric")
	}
	for n := 0; n < p.N; n += strip {
		upper := *p
		upper.M, upper.N, upper.B, upper.C = min(n+strip, p.N), min(strip, p.N-n), p.B[n:], p.C[n:]
		if p.Addend != nil {
			upper.Addend = p.Addend[n:]
		}
		s.Multiply(&upper)
	}
	mirror(p.C[:p.N*p.N], p.N, strip)
}

// mirrorPortable fills what lies below the squares of a strip's width on the diagonal from what lies above them.
func mirrorPortable(m []float32, side, strip int) {
	for row := strip; row < side; row++ {
		for col := range row / strip * strip {
			m[row*side+col] = m[col*side+row]
		}
	}
}

func multiplyPortable(p *Product) {
	floor := floorOf(p.ReLU)
	for m := range p.M {
		for n := 0; n < p.N; n += 8 {
			for i, sum := range dot(p, m, n) {
				if p.Bias != nil {
					sum += p.Bias[n+i]
				}
				if p.Addend != nil {
					sum += p.Addend[m*p.CRow+n+i]
				}
				p.C[m*p.CRow+n+i] = max(sum, floor)
			}
		}
	}
}

// dot is eight columns of a row of a product.
func dot(p *Product, m, n int) [8]float32 {
	if p.Paired {
		return dotPairs(p, m, n)
	}
	var s0, s1, s2, s3, s4, s5, s6, s7 float32
	for k := range p.K {
		a, b := p.A[m*p.ARow+k*p.ACol], (*[8]float32)(p.B[k*p.BRow+n:])
		s0, s1, s2, s3 = s0+a*b[0], s1+a*b[1], s2+a*b[2], s3+a*b[3]
		s4, s5, s6, s7 = s4+a*b[4], s5+a*b[5], s6+a*b[6], s7+a*b[7]
	}
	return [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

// Transpose writes the rows×cols matrix src into dst as cols×rows.
func Transpose(dst, src []float32, rows, cols int) {
	transpose(dst[:rows*cols], src[:rows*cols], rows, cols)
}

func transposePortable(dst, src []float32, rows, cols int) {
	// Four rows at a time turn scattered writes into runs.
	r := 0
	for ; r+4 <= rows; r += 4 {
		a, b, c, d := src[r*cols:][:cols], src[(r+1)*cols:][:cols], src[(r+2)*cols:][:cols], src[(r+3)*cols:][:cols]
		for col := range cols {
			run := (*[4]float32)(dst[col*rows+r:])
			run[0], run[1], run[2], run[3] = a[col], b[col], c[col], d[col]
		}
	}
	for ; r < rows; r++ {
		for col, v := range src[r*cols:][:cols] {
			dst[col*rows+r] = v
		}
	}
}
