package nn

// The ops of squeeze-excitation. They work on each image of a batch apart, and a summary of an image is one pixel.

// GlobalMean is the mean of each image's pixels.
type GlobalMean struct{}

// GlobalMeanGrad shares a gradient out over each image's pixels, from (gradient, x). It reads only the shape of x.
type GlobalMeanGrad struct{}

// ScaleImages multiplies every pixel by its image's summary, from (x, scales).
type ScaleImages struct{}

// ImageProducts is Σ x·y over each image's pixels, from (x, y). It is ScaleImages' gradient with respect to the scales.
type ImageProducts struct{}

func summaryShape(x Shape) Shape { return Shape{x[0], 1, 1, x.Channels()} }

// Shape implements Op.
func (GlobalMean) Shape(in []Shape) (Shape, error) { return summaryShape(in[0]), nil }

// Shape implements Op.
func (GlobalMeanGrad) Shape(in []Shape) (Shape, error) {
	return expect(in[1], in[0], summaryShape(in[1]))
}

// Shape implements Op.
func (ScaleImages) Shape(in []Shape) (Shape, error) { return expect(in[0], in[1], summaryShape(in[0])) }

// Shape implements Op.
func (ImageProducts) Shape(in []Shape) (Shape, error) {
	return expect(summaryShape(in[0]), in[1], in[0])
}

// Eval implements Op.
func (GlobalMean) Eval(out Tensor, in []Tensor) {
	sums := NewTensor(PairShape(out.Shape.Channels()))
	for n := range out.Shape[0] {
		Moments{}.Eval(sums, []Tensor{in[0].Image(n)})
		_, means := sums.Pair()
		copy(out.Image(n).Data, means)
	}
}

// Eval implements Op.
func (GlobalMeanGrad) Eval(out Tensor, in []Tensor) {
	eachPixel(out.Shape, func(n, row, col int) {
		for c, grad := range in[0].Image(n).Data {
			out.Pixel(n, row, col)[c] = grad / float32(out.Shape[1]*out.Shape[2])
		}
	})
}

// Eval implements Op.
func (ScaleImages) Eval(out Tensor, in []Tensor) {
	clear(out.Data)
	eachPixel(out.Shape, func(n, row, col int) {
		addProducts(out.Pixel(n, row, col), in[0].Pixel(n, row, col), in[1].Image(n).Data)
	})
}

// Eval implements Op.
func (ImageProducts) Eval(out Tensor, in []Tensor) {
	sums := NewTensor(PairShape(out.Shape.Channels()))
	for n := range out.Shape[0] {
		sumChannels(sums, in[0].Image(n), in[1].Image(n), 1)
		products, _ := sums.Pair()
		copy(out.Image(n).Data, products)
	}
}

func (GlobalMean) gradients(in []Value, _, grad Value) []Value {
	return []Value{Apply(GlobalMeanGrad{}, grad, in[0])}
}

func (ScaleImages) gradients(in []Value, _, grad Value) []Value {
	return []Value{Apply(ScaleImages{}, grad, in[1]), Apply(ImageProducts{}, in[0], grad)}
}
