package profile

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampling"
)

func dct(t *testing.T, blockSize int) *sampling.Projection {
	t.Helper()
	p, err := sampling.NewDCT(blockSize, sampling.DefaultCounts(blockSize))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func stored(p *Profile) *safetensors.File {
	var f safetensors.File
	p.Store(&f)
	return &f
}

func TestDefaultIsTheDCTWithTheUsualQuantiser(t *testing.T) {
	got, want := Default(), New(dct(t, sampling.DefaultBlockSize))
	if diff := cmp.Diff(want.Projection, got.Projection, cmp.Comparer(func(a, b []float32) bool {
		for i := range a {
			if d := a[i] - b[i]; d*d > 1e-14 {
				return false
			}
		}
		return len(a) == len(b)
	})); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(want.Tables, got.Tables, cmpopts.IgnoreFields(*got.Tables, "Taps", "DCTaps", "Frequencies", "Signs")); diff != "" {
		t.Error(diff)
	}
}

func TestLoadFindsTheProfileInAModelFile(t *testing.T) {
	want := New(dct(t, 8))
	f := stored(want)
	f.Tensors["stem.weight"] = safetensors.FromFloat32([]int{1}, []float32{3})
	data, err := f.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := parse(data); err != nil || got.ID() != want.ID() {
		t.Fatalf("got another profile, or %v", err)
	}
	if _, err := parse(data[:len(data)-1]); err == nil {
		t.Error("a truncated file was read")
	}
}

func TestEveryTensorIsNeededAndCountsTowardTheID(t *testing.T) {
	p := New(dct(t, 8))
	for name := range maps.Keys(stored(p).Tensors) {
		f := stored(p)
		f.Tensors[name].Data[0] ^= 1
		if changed, err := FromFile(f); err == nil && changed.ID() == p.ID() {
			t.Errorf("a change to %s kept the ID", name)
		}
		f.Tensors[name] = safetensors.Tensor{DType: f.Tensors[name].DType, Shape: []int{0}}
		if _, err := FromFile(f); err == nil {
			t.Errorf("accepted an empty %s", name)
		}
		delete(f.Tensors, name)
		if _, err := FromFile(f); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("without %s: got %v", name, err)
		}
	}
	f := stored(p)
	f.Metadata[Prefix+"version"] = "2"
	if _, err := FromFile(f); err == nil {
		t.Error("accepted a later version")
	}
}

func TestNewKeepsItsOwnProjection(t *testing.T) {
	projection := dct(t, 8)
	p := New(projection)
	projection.Rows[0][0]++
	if p.ID() != New(dct(t, 8)).ID() {
		t.Error("training the projection further changed the profile")
	}
}

func BenchmarkLoadDefault(b *testing.B) {
	for b.Loop() {
		must(parse(defaultFile)).ID()
	}
}
