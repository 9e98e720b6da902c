package train

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/sparsight/sparsight/pkg/nn"
)

func dense(values []float32, rows, cols int) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	for i, v := range values {
		m.Set(i/cols, i%cols, float64(v))
	}
	return m
}

func TestWhitenBringsSingularValuesNearOne(t *testing.T) {
	for _, shape := range []nn.Shape{{3, 3, 32, 48}, {1, 1, 16, 64}} {
		x, rows, cols := nn.NewTensor(shape), shape.Pixels(), shape.Channels()
		nn.Normal(1e-4)(x, rand.New(rand.NewPCG(1, 2)))
		for i := 0; i < len(x.Data); i += cols {
			x.Data[i] *= 30
		}
		var whitened mat.Dense
		whitened.Mul(dense(x.Data, rows, cols), dense(whiten(x.Data, rows, cols, make([]float32, 4*cols*cols)), cols, cols))
		var svd mat.SVD
		svd.Factorize(&whitened, mat.SVDNone)
		for _, v := range svd.Values(nil) {
			if !(v > 0.6 && v < 1.25) {
				t.Fatalf("%v: singular values %v", shape, svd.Values(nil))
			}
		}
	}
}

// Rounding errors in the directions that a gradient lacks are what the iteration amplifies most.
func TestWhitenIsStableAtLowRank(t *testing.T) {
	const rows, cols, rank = 300, 160, 3
	x := nn.NewTensor(nn.Shape{1, 1, rows, cols})
	nn.Normal(1)(x, rand.New(rand.NewPCG(1, 2)))
	for i := rank * cols; i < len(x.Data); i++ {
		x.Data[i] = x.Data[i-rank*cols]
	}
	var whitened mat.Dense
	whitened.Mul(dense(x.Data, rows, cols), dense(whiten(x.Data, rows, cols, make([]float32, 4*cols*cols)), cols, cols))
	var svd mat.SVD
	svd.Factorize(&whitened, mat.SVDNone)
	if v := svd.Values(nil); !(v[0] < 1.25 && v[rank-1] > 0.6 && v[rank] < 0.01) {
		t.Fatalf("singular values %v", v[:rank+1])
	}
}

func TestOrthonormaliseRepairsASmallStep(t *testing.T) {
	const rows, area = 20, 64
	m := nn.NewTensor(nn.Shape{1, 1, rows, area})
	nn.Normal(1e-3)(m, rand.New(rand.NewPCG(1, 2)))
	for i := range rows {
		m.Data[i*area+i]++
	}
	orthonormalise(m)
	var gram mat.Dense
	gram.Mul(dense(m.Data, rows, area), dense(m.Data, rows, area).T())
	for i := range rows {
		gram.Set(i, i, gram.At(i, i)-1)
	}
	if worst := math.Max(mat.Max(&gram), -mat.Min(&gram)); worst > 1e-4 { // the step left them about 4e-3 off
		t.Fatalf("the rows are %v from orthonormal", worst)
	}
}

// A wide filter is whitened from the other side, which must come to the same.
func TestMuonOnAWideFilter(t *testing.T) {
	const rows, cols, rate = 16, 96, 0.01
	grad, param := nn.NewTensor(nn.Shape{1, 1, rows, cols}), &nn.Param{Tensor: nn.NewTensor(nn.Shape{1, 1, rows, cols})}
	nn.Normal(1)(grad, rand.New(rand.NewPCG(1, 2)))
	var want mat.Dense
	want.Mul(dense(grad.Data, rows, cols), dense(whiten(grad.Data, rows, cols, make([]float32, 4*cols*cols)), cols, cols))
	want.Scale(-rate*math.Sqrt(cols/rows), &want)
	newOptimiser(param).muon(grad.Data, rate, new([]float32))
	if !mat.EqualApprox(dense(param.Data, rows, cols), &want, 1e-5) {
		t.Error("the steps differ")
	}
}

func TestALargeFilterTurnsAsFastAsAUsualOne(t *testing.T) {
	const rate = 0.01
	shape := nn.Shape{3, 3, 16, 32}
	turn := func(stretch float64) float64 {
		grad, param := nn.NewTensor(shape), &nn.Param{Tensor: nn.NewTensor(shape)}
		nn.Normal(1)(grad, rand.New(rand.NewPCG(1, 2)))
		nn.Normal(stretch/math.Sqrt(float64(shape.Pixels())))(param.Tensor, rand.New(rand.NewPCG(3, 4)))
		before := dense(param.Data, shape.Pixels(), shape.Channels())
		newOptimiser(param).muon(grad.Data, rate, new([]float32))
		var change mat.Dense
		change.Sub(dense(param.Data, shape.Pixels(), shape.Channels()), before)
		return mat.Norm(&change, 2) / mat.Norm(before, 2)
	}
	if usual, large := turn(usualStretch), turn(30); math.Abs(large/usual-1) > 0.05 {
		t.Errorf("they turned by %.4f and %.4f", usual, large)
	}
}
