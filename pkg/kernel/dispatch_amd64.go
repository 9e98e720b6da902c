//go:build !noasm

package kernel

import "golang.org/x/sys/cpu"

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

// address returns nil for an absent operand.
func address(values []float32, at int) *float32 {
	if values == nil {
		return nil
	}
	return &values[at]
}

func (s Set) multiply(p *Product) {
	if s == Portable {
		multiplyPortable(p)
		return
	}
	for n := 0; n < p.N; {
		tile, width := gemmF32Tile6x16AVX2, 16
		if s == AVX512 {
			switch p.N - n {
			case 16:
				tile = gemmF32Tile6x16AVX512
			case 32:
				tile, width = gemmF32Tile6x32AVX512, 32
			case 48, 80, 96: // avoids a narrow, slow last tile
				tile, width = gemmF32Tile6x48AVX512, 48
			default:
				tile, width = gemmF32Tile6x64AVX512, 64
			}
		}
		tile(&p.A[0], &p.B[n], &p.C[n], address(p.Bias, n), address(p.Addend, n),
			p.M, p.K, 4*p.ARow, 4*p.ACol, 4*p.BRow, 4*p.CRow, floorOf(p.ReLU))
		n += width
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

var transformKernels = [...][len(transformMatrices)]func(dst, src *float32, dstRow, dstCol, srcRow, srcCol, width int){
	AVX2: {
		winogradInputF32AVX2, winogradFilterF32AVX2, winogradOutputF32AVX2,
		winogradOutputGradientF32AVX2, winogradFilterGradientF32AVX2,
	},
	AVX512: {
		winogradInputF32AVX512, winogradFilterF32AVX512, winogradOutputF32AVX512,
		winogradOutputGradientF32AVX512, winogradFilterGradientF32AVX512,
	},
}

func (s Set) transform(t Transform, dst, src Square, width int) {
	if s == Portable {
		transformPortable(t, dst, src, width)
		return
	}
	transformKernels[s][t](&dst.Data[0], &src.Data[0], 4*dst.Row, 4*dst.Col, 4*src.Row, 4*src.Col, width)
}
