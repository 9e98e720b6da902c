//go:build !noasm

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

var best = func() Set {
	switch x86 := &cpu.X86; {
	case !x86.HasAVX2 || !x86.HasFMA:
		return Portable
	case x86.HasAVX512F && x86.HasAVX512DQ && x86.HasAVX512BW && x86.HasAVX512VL:
		return AVX512
	default:
		return AVX2
	}
}()

var hasBFloat16 = cpu.X86.HasAVX512BF16

// address returns nil for an absent operand.
func address(values []float32, at int) *float32 {
	if values == nil {
		return nil
	}
	return &values[at]
}

type gemmKernel = func(a, b, c, bias, addend *float32, m, k, aRow, aCol, bRow, cRow int, ahead *float32, aheadAt, aheadStep int, floor float32)

// The AVX-512 kernels, by their width in vectors.
var (
	floatTiles = [...]gemmKernel{1: gemmF32Tile6x16AVX512, gemmF32Tile6x32AVX512, gemmF32Tile6x48AVX512, gemmF32Tile6x64AVX512}
	pairTiles  = [...]gemmKernel{1: gemmBF16Tile6x16AVX512, gemmBF16Tile6x32AVX512, gemmBF16Tile6x48AVX512, gemmBF16Tile6x64AVX512}
)

func (s Set) multiply(p *Product) {
	if s == Portable || (p.Paired && !s.HasBFloat16()) {
		multiplyPortable(p)
		return
	}
	// Each turn of a kernel's inner loop fetches a little further ahead.
	const cacheLine, tileRows = 64, 6
	ahead, aheadBytes, turns := p.B, 0, (p.M+tileRows-1)/tileRows*p.K
	if len(p.Ahead) > 0 {
		ahead, aheadBytes = p.Ahead, 4*len(p.Ahead)/p.N // for each column
	}
	for n := 0; n < p.N; {
		tile, vectors := gemmF32Tile6x16AVX2, 1
		if s == AVX512 {
			if vectors = (p.N - n) / Lanes; vectors == 5 || vectors == 6 { // avoids a narrow, slow last tile
				vectors = 3
			}
			vectors = min(vectors, 4)
			if tile = floatTiles[vectors]; p.Paired {
				tile = pairTiles[vectors]
			}
		}
		tile(&p.A[0], &p.B[n], &p.C[n], address(p.Bias, n), address(p.Addend, n),
			p.M, p.K, 4*p.ARow, 4*p.ACol, 4*p.BRow, 4*p.CRow, &ahead[0], n*aheadBytes, min((vectors*Lanes*aheadBytes+turns-1)/turns, cacheLine), floorOf(p.ReLU))
		n += vectors * Lanes
	}
}

func transpose(dst, src []float32, rows, cols int) {
	if best == Portable || len(src) == 0 || rows%8 != 0 || cols%8 != 0 {
		transposePortable(dst, src, rows, cols)
		return
	}
	const strip = 64 // rows at a time, whose cache lines the next columns share
	for row := 0; row < rows; row += strip {
		for col := 0; col < cols; col += 8 {
			transposeF32AVX2(&dst[col*rows+row], &src[row*cols+col], min(strip, rows-row), 4*rows, 4*cols)
		}
	}
}

func mirror(m []float32, side, strip int) {
	if best == Portable {
		mirrorPortable(m, side, strip)
		return
	}
	for col := strip; col < side; col += 8 {
		transposeF32AVX2(&m[col*side], &m[col], col/strip*strip, 4*side, 4*side)
	}
}

// warp returns how many pixels it has made.
func (s Set) warp(row []byte, w *Warp) int {
	const warpPixels = 8
	if s == Portable || len(row) < 3*warpPixels {
		return 0
	}
	pixels := len(row) / 3 / warpPixels * warpPixels
	warpU8AVX2(&row[0], unsafe.SliceData(w.RGB), pixels, int32(w.Stride), w.X, w.Y, w.StepX, w.StepY,
		float32(w.Width-1), float32(w.Height-1), (*[13]float32)(unsafe.Pointer(&w.Palette)))
	return pixels
}

func (s Set) narrow(dst, src []float32) {
	if s.HasBFloat16() {
		narrowBF16AVX512(&dst[0], &src[0], len(src))
	} else {
		narrowPortable(dst, src)
	}
}

func (s Set) pairRows(dst []float32, dstRow int, src []float32, width int) {
	if s.HasBFloat16() {
		pairRowsBF16AVX512(&dst[0], &src[0], len(src)/width, width, 4*dstRow)
	} else {
		pairRowsPortable(dst, dstRow, src, width)
	}
}

func (s Set) blend(b *Blend) {
	if s == Portable {
		blendPortable(b)
		return
	}
	run := [...]func(out, x, y, xScale, yScale, shift *float32, values, channels int, floor float32){
		AVX2: blendF32AVX2, AVX512: blendF32AVX512,
	}[s]
	run(&b.Out[0], &b.X[0], address(b.Y, 0), &b.XScale[0], address(b.YScale, 0), &b.Shift[0],
		len(b.Out), len(b.XScale), floorOf(b.ReLU))
}

func (s Set) gate(out, values, gate []float32) {
	switch s {
	case AVX512:
		gateF32AVX512(&out[0], &values[0], &gate[0], len(out))
	case AVX2:
		gateF32AVX2(&out[0], &values[0], &gate[0], len(out))
	default:
		gatePortable(out, values, gate)
	}
}

func (s Set) channelSums(sums, x, y []float32) {
	switch s {
	case AVX512:
		channelSumsF32AVX512(&sums[0], &x[0], &y[0], len(x), len(sums)/2)
	case AVX2:
		channelSumsF32AVX2(&sums[0], &x[0], &y[0], len(x), len(sums)/2)
	default:
		channelSumsPortable(sums, x, y)
	}
}

func (s Set) depthwise(t *Taps) {
	if s == Portable {
		depthwisePortable(t)
		return
	}
	run := depthwiseF32AVX2
	if s == AVX512 {
		run = depthwiseF32AVX512
	}
	run(&t.Out[0], &t.X[0], &t.W[0], &t.Bias[0], t.Pixels, t.Rows, t.Cols, 4*len(t.Bias),
		4*t.OutStep, 4*t.XStep, 4*t.XRow, 4*t.XCol, 4*t.WRow, 4*t.WCol, floorOf(t.ReLU))
}

func (s Set) hardSwish(out, x, grad []float32) {
	switch s {
	case AVX512:
		hardSwishF32AVX512(&out[0], &x[0], address(grad, 0), len(out), -3, 3, 1./6)
	case AVX2:
		hardSwishF32AVX2(&out[0], &x[0], address(grad, 0), len(out), -3, 3, 1./6)
	default:
		hardSwishPortable(out, x, grad)
	}
}

var transformKernels = [...][len(transformMatrices)]func(dst *float32, dstRow, dstCol, width int, src *float32, srcAt, srcRow, srcCol int, srcPresent uint64){
	AVX2: {
		winogradInputF32AVX2, winogradFilterF32AVX2, winogradOutputGradientF32AVX2,
		winogradOutputF32AVX2, winogradFilterGradientF32AVX2,
	},
	AVX512: {
		winogradInputF32AVX512, winogradFilterF32AVX512, winogradOutputGradientF32AVX512,
		winogradOutputF32AVX512, winogradFilterGradientF32AVX512,
	},
}

func (s Set) transform(t Transform, dst, src *Square, width int) {
	if s == Portable {
		transformPortable(t, dst, src, width)
		return
	}
	_, side := t.sides()
	transformKernels[s][t](&dst.Data[0], 4*dst.Row, 4*dst.Col, width,
		unsafe.SliceData(src.Data), 4*src.origin(), 4*src.Row, 4*src.Col, src.present(side, width))
}

func (s Set) transformNarrow(dst, src *Square, width int) {
	if !s.HasBFloat16() {
		transformNarrowPortable(dst, src, width)
		return
	}
	winogradInputNarrowBF16AVX512(&dst.Data[0], 4*dst.Row, 4*dst.Col, width,
		unsafe.SliceData(src.Data), 4*src.origin(), 4*src.Row, 4*src.Col, src.present(widestSide, width))
}

var pairKernels = [...]func(dst *float32, dstRow, dstCol, width int,
	first *float32, firstAt, firstRow, firstCol int, firstPresent uint64,
	second *float32, secondAt, secondRow, secondCol int, secondPresent uint64){
	winogradInputPairBF16AVX512, winogradFilterPairBF16AVX512, winogradOutputGradientPairBF16AVX512,
}

func (s Set) transformPair(t Transform, dst, first, second *Square, width int) {
	if !s.HasBFloat16() {
		transformPairPortable(t, dst, first, second, width)
		return
	}
	_, side := t.sides()
	pairKernels[t](&dst.Data[0], 4*dst.Row, 4*dst.Col, width,
		unsafe.SliceData(first.Data), 4*first.origin(), 4*first.Row, 4*first.Col, first.present(side, width),
		unsafe.SliceData(second.Data), 4*second.origin(), 4*second.Row, 4*second.Col, second.present(side, width))
}
