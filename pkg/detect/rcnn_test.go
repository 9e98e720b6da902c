package detect

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/engine/cpu"
	"github.com/sparsight/sparsight/pkg/engine/cuda"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/nn"
	"github.com/sparsight/sparsight/pkg/scale"
)

func weightOf(m *model.Model, name string) nn.Tensor {
	params := m.Weights.Params()
	return params[slices.IndexFunc(params, func(p *nn.Param) bool { return p.Name == name })].Tensor
}

// eagerMaskRCNN proposes a box of its own for each cell of the finest level, and takes every one for a ship.
func eagerMaskRCNN() *model.Model {
	a := untrained(true).Architecture
	a.Head = "mask-rcnn"
	m := must(model.New(a, []string{"ship", "tank"}, untrained(true).Profile, 1))
	_, proposal := weightOf(m, "head.0.proposal.affine").Pair()
	_, refinement := weightOf(m, "head.box.output.affine").Pair()
	copy(proposal, []float32{-1, -1, -1, -1})
	proposal[model.FirstLogit], refinement[model.FirstLogit] = 2, 2
	return m
}

func TestRCNNHasNoCapOnObjectsAndNoBatchSpoilsTheNext(t *testing.T) {
	m, f := eagerMaskRCNN(), drawn(1, 400, 320)
	d := load(t, m, cpu.New(0))
	all := must(d.Detect(t.Context(), f, DefaultMinScore))
	if len(all) != 50*40 {
		t.Fatalf("%d objects in 2000 cells", len(all))
	}
	// With the last batches first, whatever an earlier one overwrote would now be whole.
	scale, _ := weightOf(m, "head.0.proposal.affine").Pair()
	scale[model.FirstLogit] = -1
	reversed := must(load(t, m, cpu.New(1)).Detect(t.Context(), f, DefaultMinScore))
	for _, one := range all {
		i := slices.IndexFunc(reversed, func(other box.Detection) bool { return other.Box == one.Box })
		if i < 0 || one.Mask == nil || !slices.Equal(one.Mask.Corners(), reversed[i].Mask.Corners()) {
			t.Fatalf("%v depends on its batch", one)
		}
	}
}

func TestMasksFollowTheirBoxesThroughWindowsLevelsAndMirrors(t *testing.T) {
	d := load(t, eagerMaskRCNN(), cpu.New(0))
	d.window = 448
	if err := d.UseScales(Scales{Levels: scale.Only(scale.Native) | scale.Only(scale.Native+1), Mirrors: true}); err != nil {
		t.Fatal(err)
	}
	s := new(search)
	if err := s.decoder.Open(drawn(1, 500, 40), d.model.Profile); err != nil {
		t.Fatal(err)
	}
	s.priors.Whole = d.scaling.Levels
	if err := d.search(t.Context(), s, d.window, DefaultMinScore, nil); err != nil || len(s.found) < 4*(62*5+31*2) {
		t.Fatalf("%d boxes: %v", len(s.found), err)
	}
	for _, one := range s.found {
		corners, clockwise := one.Mask.Corners(), 0.0
		for i, p := range corners {
			next := corners[(i+1)%len(corners)]
			clockwise += float64(p.X-next.X) * float64(p.Y+next.Y)
		}
		if b := box.Around(corners); clockwise <= 0 || b.Intersect(one.Box).Area() < 0.99*b.Area() {
			t.Fatalf("the box %v has the mask %v", one.Box, corners)
		}
	}
}

func TestAnUprightClassHasNoMask(t *testing.T) {
	m := eagerMaskRCNN()
	m.Upright = []string{"ship"}
	if found := must(load(t, m, cpu.New(1)).Detect(t.Context(), drawn(1, 32, 32), DefaultMinScore)); len(found) == 0 || found[0].Mask != nil {
		t.Errorf("got %v", found)
	}
}

// requireOverflowsToFail poisons each of a head's layers in turn.
func requireOverflowsToFail(t *testing.T, fresh func() *model.Model, layers string) {
	t.Helper()
	for layer := range strings.FieldsSeq(layers) {
		m := fresh()
		weightOf(m, "head."+layer+".filter").Data[0] = float32(math.NaN())
		if _, err := load(t, m, cpu.New(1)).Detect(t.Context(), drawn(1, 32, 32), DefaultMinScore); !errors.Is(err, ErrNotFinite) {
			t.Errorf("%s: got %v", layer, err)
		}
	}
}

func TestAnOverflowInAnyStageOfAnRCNNIsAnError(t *testing.T) {
	requireOverflowsToFail(t, eagerMaskRCNN, "0.proposal box.output mask.logits")
}

// Far from the origin, half precision cannot hold a region's sides in one number.
func TestCUDARunsAnRCNNAsTheCPUDoes(t *testing.T) {
	m, f := eagerMaskRCNN(), drawn(1, 2200, 16)
	got := must(load(t, m, openCUDA(t, cuda.Options{})).Detect(t.Context(), f, DefaultMinScore))
	want := must(load(t, m, cpu.New(0)).Detect(t.Context(), f, DefaultMinScore))
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%d objects, and %d on the CPU", len(got), len(want))
	}
	for _, d := range want {
		if !slices.ContainsFunc(got, func(other box.Detection) bool { return alike(d, other, 0.03) && other.Mask != nil }) {
			t.Fatalf("the GPU lacks %v", d)
		}
	}
}
