package kernel

// Transform is one of the maps out = L·in·Lᵀ that make up Winograd's F(4×4, 3×3) convolution,
// which needs a quarter of the multiplications of the direct one.
type Transform uint8

// The transforms, with the sides of the squares that they read and write.
const (
	WinogradInput          Transform = iota // 6 to 6
	WinogradFilter                          // 3 to 6
	WinogradOutputGradient                  // 4 to 6, the transpose of WinogradOutput
	WinogradOutput                          // 6 to 4
	WinogradFilterGradient                  // 6 to 3, the transpose of WinogradFilter
)

// Square addresses a square of vectors, whose rows and columns are Row and Col values apart.
// A square that is read may have margins, which count as zeros. Data then starts at the first vector within them.
type Square struct {
	Data                     []float32
	Row, Col                 int
	Top, Bottom, Left, Right uint8
}

// present checks a square's bounds, and sets bit 8i+j if the vector at (i, j) is within its margins.
func (q *Square) present(side, width int) uint64 {
	rows, cols := side-int(q.Top)-int(q.Bottom), side-int(q.Left)-int(q.Right)
	if rows <= 0 || cols <= 0 {
		return 0
	}
	if min(q.Row, q.Col) < 0 {
		panic("kernel: negative stride")
	}
	_ = q.Data[(rows-1)*q.Row+(cols-1)*q.Col+width-1]
	const eachRow = 0x0101_0101_0101_0101
	return (1<<(cols&7) - 1) * (eachRow & (1<<(8*rows&63) - 1)) << ((8*q.Top + q.Left) & 63)
}

// origin is where in Data the vector at (0, 0) would lie.
func (q *Square) origin() int { return -int(q.Top)*q.Row - int(q.Left)*q.Col }

func (q *Square) requireWhole(side, width int) {
	if q.Top|q.Bottom|q.Left|q.Right != 0 {
		panic("kernel: a square that is written has margins")
	}
	q.present(side, width)
}

func (t Transform) sides() (out, in int) {
	return len(transformMatrices[t]), len(transformMatrices[t][0])
}

// Transform applies t to squares of vectors of the given width.
func (s Set) Transform(t Transform, dst, src Square, width int) {
	requireLanes(width)
	out, _ := t.sides()
	dst.requireWhole(out, width)
	s.transform(t, &dst, &src, width)
}

// TransformNarrow is WinogradInput followed by Narrow.
func (s Set) TransformNarrow(dst, src Square, width int) {
	requireLanes(width)
	dst.requireWhole(widestSide, width/2)
	s.transformNarrow(&dst, &src, width)
}

// TransformPair transforms two squares and pairs the results, as PairRows would. It takes the transforms that write 6×6.
func (s Set) TransformPair(t Transform, dst, first, second Square, width int) {
	requireLanes(width)
	if out, _ := t.sides(); out != widestSide {
		panic("kernel: the transform's results are not for a product")
	}
	dst.requireWhole(widestSide, width)
	s.transformPair(t, &dst, &first, &second, width)
}

const widestSide = 6

type vectorSquare [widestSide][widestSide][Lanes]float32

func (t Transform) apply(src *Square, at int) (out vectorSquare) {
	matrix := transformMatrices[t]
	present := src.present(len(matrix[0]), at+Lanes)
	for i, left := range matrix {
		var row [widestSide][Lanes]float32
		for k, weight := range left {
			for j := range left {
				if present>>(8*k+j)&1 != 0 {
					addScaled(&row[j], (*[Lanes]float32)(src.Data[src.origin()+k*src.Row+j*src.Col+at:]), weight)
				}
			}
		}
		for j, right := range matrix {
			for k, weight := range right {
				addScaled(&out[i][j], &row[k], weight)
			}
		}
	}
	return out
}

func addScaled(sum, v *[Lanes]float32, weight float32) {
	if weight != 0 {
		for i := range sum {
			sum[i] += weight * v[i]
		}
	}
}

func (q *Square) eachVector(side int, visit func(i, j int, vector []float32)) {
	for i := range side {
		for j := range side {
			visit(i, j, q.Data[i*q.Row+j*q.Col:])
		}
	}
}

func transformPortable(t Transform, dst, src *Square, width int) {
	side, _ := t.sides()
	for at := 0; at < width; at += Lanes {
		out := t.apply(src, at)
		dst.eachVector(side, func(i, j int, vector []float32) { copy(vector[at:], out[i][j][:]) })
	}
}

func transformNarrowPortable(dst, src *Square, width int) {
	for at := 0; at < width; at += Lanes {
		out := WinogradInput.apply(src, at)
		dst.eachVector(widestSide, func(i, j int, vector []float32) { narrowPortable(vector[at/2:], out[i][j][:]) })
	}
}

func transformPairPortable(t Transform, dst, first, second *Square, width int) {
	for at := 0; at < width; at += Lanes {
		low, high := t.apply(first, at), t.apply(second, at)
		dst.eachVector(widestSide, func(i, j int, vector []float32) {
			for lane := range Lanes {
				vector[at+lane] = pairOf(low[i][j][lane], high[i][j][lane])
			}
		})
	}
}
