package nn

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
)

// Role says how training treats a parameter.
type Role uint8

// The roles.
const (
	HiddenFilter Role = iota // a convolution between two hidden layers
	Direct                   // trained value by value: scales, shifts and output filters
	Statistic                // a running average of batch moments
	Fixed                    // set once and never trained
)

// Trainable reports whether the parameter has a gradient.
func (r Role) Trainable() bool { return r == HiddenFilter || r == Direct }

// Param is a named weight.
type Param struct {
	Name string
	Role Role
	Tensor
}

// Initialiser fills a new, zeroed parameter.
type Initialiser func(t Tensor, rng *rand.Rand)

// Weights holds a network's parameters. Several graphs may share it; build them one at a time.
type Weights struct {
	stored map[string]Tensor
	params map[string]*Param
	order  []*Param
	open   bool
	seed   uint64
}

// StoredWeights serves the given tensors. A graph that asks for any other fails.
func StoredWeights(tensors map[string]Tensor) *Weights {
	return &Weights{stored: tensors, params: map[string]*Param{}}
}

// OpenWeights serves the given tensors, which may be none, and initialises any others from the seed.
func OpenWeights(tensors map[string]Tensor, seed uint64) *Weights {
	w := StoredWeights(tensors)
	w.open, w.seed = true, seed
	return w
}

// Params lists the parameters that graphs have asked for, in order of first use.
func (w *Weights) Params() []*Param { return w.order }

func (w *Weights) obtain(name string, shape Shape, role Role, initialise Initialiser) (*Param, error) {
	param := w.params[name]
	if param == nil {
		t, ok := w.stored[name]
		if !ok {
			if !w.open {
				return nil, fmt.Errorf("weight %q is missing", name)
			}
			// Seeding by name keeps a layer's start the same when other layers come and go.
			h := fnv.New64a()
			h.Write([]byte(name))
			t = NewTensor(shape)
			initialise(t, rand.New(rand.NewPCG(w.seed, h.Sum64())))
		}
		param = &Param{name, role, t}
		w.params[name] = param
		w.order = append(w.order, param)
	}
	if param.Shape != shape {
		return nil, fmt.Errorf("weight %q has shape %v, but the network needs %v", name, param.Shape, shape)
	}
	return param, nil
}

// Normal draws values of the given standard deviation.
func Normal(deviation float64) Initialiser {
	return func(t Tensor, rng *rand.Rand) {
		for i := range t.Data {
			t.Data[i] = float32(rng.NormFloat64() * deviation)
		}
	}
}

// Pairs gives every channel of a tensor of PairShape the same two values.
func Pairs(first, second float32) Initialiser {
	return func(t Tensor, _ *rand.Rand) {
		firsts, seconds := t.Pair()
		for c := range firsts {
			firsts[c], seconds[c] = first, second
		}
	}
}
