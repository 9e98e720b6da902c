package cuda

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

// precision is how a plan stores all its tensors, and how it multiplies them. Sums are always float32.
type precision struct {
	name       string
	valueBytes int
	dnnType    nvidia.DNNType
	dnnMath    nvidia.Math
	blasType   nvidia.BLASType
	blasMath   nvidia.Compute
	// tolerance bounds one step's error, as a share of its largest result.
	tolerance float64
}

func (p precision) half() bool { return p.valueBytes == 2 }

// choosePrecision trains in TF32, which has float32's range: gradients need no scaling, and weights no second copy.
func choosePrecision(program *engine.Program, exact bool) precision {
	switch {
	case exact:
		return precision{"float32", 4, nvidia.DNNFloat, nvidia.FMAMath, nvidia.BLASFloat, nvidia.ComputeFloat, 1e-4}
	case trains(program):
		return precision{"TF32", 4, nvidia.DNNFloat, nvidia.DefaultMath, nvidia.BLASFloat, nvidia.ComputeTF32, 4e-3}
	default:
		return precision{"half", 2, nvidia.DNNHalf, nvidia.TensorOpMath, nvidia.BLASHalf, nvidia.ComputeFloat, 4e-3}
	}
}

// trains reports whether a program has variables, gradients or batch statistics.
func trains(program *engine.Program) bool {
	return slices.ContainsFunc(program.Slots, func(slot engine.SlotInfo) bool {
		return slot.Source == engine.Variable || slot.ShapeOf != engine.NoSlot
	}) || slices.ContainsFunc(slices.Concat(program.Stages...), func(step engine.Step) bool {
		switch step.Op.(type) {
		case nn.Moments, nn.ChannelSums, nn.MomentsGrad, nn.Normaliser, nn.NormaliserGrad:
			return true
		}
		return false
	})
}
