package cuda

import (
	"cmp"
	"errors"
	"unsafe"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// maxMatmulWorkspace is what NVIDIA recommends for Hopper.
const maxMatmulWorkspace = 32 << 20

// product describes out = filterᵀ·x to cuBLASLt. Read column by column, an NHWC tensor is channels × pixels.
type product struct {
	op             nvidia.Matmul
	filter, x, out nvidia.Matrix
	preference     nvidia.Preference
}

func setAttribute[Handle, Attribute, Value any](set func(Handle, Attribute, unsafe.Pointer, uintptr) error, h Handle, a Attribute, value Value) error {
	return set(h, a, unsafe.Pointer(&value), unsafe.Sizeof(value))
}

func (p *plan) describeProduct(x, out nn.Shape, bias nvidia.Address, relu bool) (d product, err error) {
	blas := p.blas
	matrix := func(m *nvidia.Matrix, rows, cols int) (err error) {
		*m, err = create(&p.held, func(m *nvidia.Matrix) error {
			return blas.CreateMatrix(m, p.precision.blasType, uintptr(rows), uintptr(cols), rows)
		}, blas.DestroyMatrix)
		return err
	}
	newOp := func(op *nvidia.Matmul) error { return blas.CreateMatmul(op, p.precision.blasMath, nvidia.BLASFloat) }
	if d.op, err = create(&p.held, newOp, blas.DestroyMatmul); err != nil {
		return d, err
	}
	if d.preference, err = create(&p.held, blas.CreatePreference, blas.DestroyPreference); err != nil {
		return d, err
	}
	err = cmp.Or(
		matrix(&d.filter, x.Channels(), out.Channels()), matrix(&d.x, x.Channels(), x.Pixels()), matrix(&d.out, out.Channels(), out.Pixels()),
		setAttribute(blas.SetMatmul, d.op, nvidia.MatmulTransposeA, nvidia.Transposed),
		setAttribute(blas.SetPreference, d.preference, nvidia.PreferWorkspace, uint64(maxMatmulWorkspace)),
		// Left alone, it may split a long sum and keep the parts in half precision.
		setAttribute(blas.SetPreference, d.preference, nvidia.PreferReductions, nvidia.ReduceInFloat),
	)
	// Left alone, cuBLASLt assumes 256 bytes, which is more than the arena gives.
	alignment := uint32(nn.ChannelMultiple * p.precision.valueBytes)
	for _, operand := range []nvidia.PreferenceAttribute{nvidia.PreferAlignmentA, nvidia.PreferAlignmentB, nvidia.PreferAlignmentC, nvidia.PreferAlignmentD} {
		err = cmp.Or(err, setAttribute(blas.SetPreference, d.preference, operand, alignment))
	}
	if bias == 0 {
		return d, err
	}
	epilogue := nvidia.EpilogueBias
	if relu {
		epilogue = nvidia.EpilogueBiasReLU
	}
	return d, cmp.Or(err, setAttribute(blas.SetMatmul, d.op, nvidia.MatmulEpilogue, epilogue), setAttribute(blas.SetMatmul, d.op, nvidia.MatmulBias, bias))
}

// matmul does a 1×1 convolution as a matrix product.
func (p *plan) matmul(step engine.Step) (launch, error) {
	d, err := p.describeProduct(p.shapes[step.In[0]], p.shapes[step.Out], p.at(step.Bias), step.ReLU)
	if err != nil {
		return nil, err
	}
	var best nvidia.Heuristic
	var found int32
	if err := p.blas.Propose(p.blasHandle, d.op, d.filter, d.x, d.out, d.out, d.preference, 1, &best, &found); err != nil {
		return nil, err
	}
	if found == 0 || best.State != 0 {
		return nil, errors.New("no algorithm fits")
	}
	workspace, err := p.reserve(&p.memory.workspace, int(best.Workspace))
	if err != nil {
		return nil, err
	}
	filter, order, err := p.orderFilter(step.In[1])
	x, out, after := p.at(step.In[0]), p.at(step.Out), sequence()
	addend, addendScale := p.addendTerm(step)
	if step.ReLU && step.Bias == engine.NoSlot {
		after = p.blend(step.Out, blend{x: out, relu: true})
	}
	return sequence(order, func() error {
		return p.blas.Multiply(p.blasHandle, d.op, new(float32(1)), filter, d.filter, x, d.x, addendScale, addend, d.out, out, d.out,
			&best.Algo, workspace, best.Workspace, p.stream)
	}, after), err
}
