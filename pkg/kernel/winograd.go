package kernel

// Transform is one of the maps out = L·in·Lᵀ that make up Winograd's F(4×4, 3×3) convolution,
// which needs a quarter of the multiplications of the direct one.
type Transform uint8

// The transforms, with the sides of the squares that they read and write.
const (
	WinogradInput          Transform = iota // 6 to 6
	WinogradFilter                          // 3 to 6
	WinogradOutput                          // 6 to 4
	WinogradOutputGradient                  // 4 to 6, the transpose of WinogradOutput
	WinogradFilterGradient                  // 6 to 3, the transpose of WinogradFilter
)

// Square addresses a square of vectors: the one at (i, j) starts at Data[i*Row+j*Col].
type Square struct {
	Data     []float32
	Row, Col int
}

// Transform applies t to squares of vectors of the given width.
func (s Set) Transform(t Transform, dst, src Square, width int) {
	requireLanes(width)
	if min(dst.Row, dst.Col, src.Row, src.Col) < 0 {
		panic("kernel: negative stride")
	}
	matrix := transformMatrices[t]
	_ = dst.Data[(len(matrix)-1)*(dst.Row+dst.Col)+width-1]
	_ = src.Data[(len(matrix[0])-1)*(src.Row+src.Col)+width-1]
	s.transform(t, dst, src, width)
}

func transformPortable(t Transform, dst, src Square, width int) {
	matrix := transformMatrices[t]
	for at := 0; at < width; at += Lanes {
		for i, left := range matrix {
			var row [6][Lanes]float32
			for k, weight := range left {
				for j := range left {
					addScaled(&row[j], (*[Lanes]float32)(src.Data[k*src.Row+j*src.Col+at:]), weight)
				}
			}
			for j, right := range matrix {
				var sum [Lanes]float32
				for k, weight := range right {
					addScaled(&sum, &row[k], weight)
				}
				copy(dst.Data[i*dst.Row+j*dst.Col+at:], sum[:])
			}
		}
	}
}

func addScaled(sum, v *[Lanes]float32, weight float32) {
	if weight != 0 {
		for i := range sum {
			sum[i] += weight * v[i]
		}
	}
}
