package sampler

import (
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

var learnedSection = weightfile.Section[struct{}]{Name: "sampler", Prefix: "sampler.", Version: 1}

func readLearned(file *safetensors.File) (*Learned, error) {
	_, tensors, err := learnedSection.Read(file)
	if err != nil {
		return nil, err
	}
	l := &Learned{nn.StoredWeights(tensors)}
	graph := nn.NewGraph(l.Weights)
	l.Build(graph)
	return l, graph.Err()
}
