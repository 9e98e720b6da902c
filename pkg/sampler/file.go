package sampler

import (
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

var learnedSection = weightfile.Section[struct{}]{Name: "sampler", Prefix: "sampler.", Version: 1}

// Store adds the sampler to a file.
func (l *Learned) Store(file *safetensors.File, precision weightfile.Precision) error {
	return learnedSection.Store(file, struct{}{}, l.Weights.Params(), precision)
}

// In reports whether a file holds a learned sampler.
func In(file *safetensors.File) bool { return learnedSection.In(file) }

// FromFile reads the learned sampler in a model file or a sampler file.
func FromFile(file *safetensors.File) (*Learned, error) {
	_, tensors, err := learnedSection.Read(file)
	if err != nil {
		return nil, err
	}
	l := &Learned{nn.StoredWeights(tensors)}
	graph := nn.NewGraph(l.Weights)
	l.Build(graph)
	return l, graph.Err()
}
