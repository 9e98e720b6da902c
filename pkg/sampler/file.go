package sampler

import (
	"fmt"

	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/weightfile"
)

var learnedSection = weightfile.Section[struct{}]{Name: "sampler", Prefix: "sampler.", Version: 1}

var rangesSection = weightfile.Section[struct{}]{Name: "sampler.int8", Prefix: "ranges.sampler.", Version: 1}

func (l *Learned) store(file *safetensors.File, precision weightfile.Precision) error {
	if l.Ranges != nil {
		if err := rangesSection.StoreTensors(file, struct{}{}, l.Ranges); err != nil {
			return err
		}
	}
	return learnedSection.Store(file, struct{}{}, l.Weights.Params(), precision)
}

func readLearned(file *safetensors.File) (*Learned, error) {
	_, tensors, err := learnedSection.Read(file)
	if err != nil {
		return nil, err
	}
	l := &Learned{Weights: nn.StoredWeights(tensors)}
	if rangesSection.In(file) {
		if _, l.Ranges, err = rangesSection.Read(file); err != nil {
			return nil, err
		}
	}
	graph := nn.NewGraph(l.Weights)
	l.Build(graph)
	return l, graph.Err()
}

type saliencyDescription struct {
	// Alone marks a file with nothing else, which takes the rest of its kit from the built-in model.
	Alone bool `json:"alone"`
}

var saliencySection = weightfile.Section[saliencyDescription]{Name: "saliency", Prefix: "saliency.", Version: 1}

// DefaultSaliency returns a copy of the built-in saliency network.
func DefaultSaliency() (*Saliency, error) {
	file, err := openShipped("saliency.sampler")
	if err != nil {
		return nil, fmt.Errorf("the built-in saliency network: %w", err)
	}
	return SaliencyIn(file)
}

// SaliencyIn reads the saliency network in a file that package weightfile has checked.
func SaliencyIn(file *safetensors.File) (*Saliency, error) {
	s, _, err := readSaliency(file)
	return s, err
}

func readSaliency(file *safetensors.File) (s *Saliency, alone bool, err error) {
	description, tensors, err := saliencySection.Read(file)
	if err != nil {
		return nil, false, err
	}
	s = &Saliency{nn.StoredWeights(tensors)}
	graph := nn.NewGraph(s.Weights)
	s.Build(graph)
	return s, description.Alone, graph.Err()
}

// store halves all that is trained, not just hidden filters: here the rest is a quarter of the weights.
func (s *Saliency) store(file *safetensors.File, alone bool, precision weightfile.Precision) error {
	var params []*nn.Param
	for _, param := range s.Weights.Params() {
		if param.Role.Trainable() {
			param = &nn.Param{Name: param.Name, Role: nn.HiddenFilter, Tensor: param.Tensor}
		}
		params = append(params, param)
	}
	return saliencySection.Store(file, saliencyDescription{alone}, params, precision)
}
