package device

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine"
	"github.com/sparsight/sparsight/pkg/engine/cuda/cudatest"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
	"github.com/sparsight/sparsight/pkg/nn"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"auto": "auto", "cpu": "cpu", "cuda": "cuda:0", "cuda:3": "cuda:3", "CUDA:1": "cuda:1",
		"": "", "gpu": "", "cuda:": "", "cuda:-1": "", "cuda:x": "", "cuda:0:1": "", "cuda:99999999999": "", "cpu:0": "", "auto:1": "",
	} {
		var c Choice
		if err := c.UnmarshalText([]byte(text)); (err == nil) != (want != "") || (err == nil && c.String() != want) {
			t.Errorf("%q gave %v, %v", text, c, err)
		}
	}
}

func useLibraries(t *testing.T, folders ...string) {
	t.Setenv(nvidia.LibrariesVariable, strings.Join(folders, string(filepath.ListSeparator)))
}

// requireRefusal checks that cuda fails, and that auto takes the CPU, both for the stated reasons.
func requireRefusal(t *testing.T, reasons ...string) {
	t.Helper()
	_, failure := Choice{kind: CUDA}.Open(Options{})
	d, err := Choice{}.Open(Options{})
	if err != nil || d.Kind != CPU || d.WhyNotGPU == nil || failure == nil {
		t.Fatalf("auto gave %+v, %v; cuda gave %v", d, err, failure)
	}
	for _, reason := range reasons {
		if !strings.Contains(failure.Error(), reason) || !strings.Contains(d.WhyNotGPU.Error(), reason) {
			t.Errorf("%q is missing from %q or %q", reason, failure, d.WhyNotGPU)
		}
	}
}

func TestWithoutAWorkingDriver(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "libcuda.so.1")
	if err := os.WriteFile(broken, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	useLibraries(t, filepath.Dir(broken))
	requireRefusal(t, "no NVIDIA driver", broken)
	if d, err := (Choice{kind: CPU}).Open(Options{}); errors.Join(err, d.WhyNotGPU, d.Close()) != nil || d.Kind != CPU {
		t.Errorf("cpu gave %+v, %v", d, err)
	}
}

func TestASoundGPUIsChosen(t *testing.T) {
	useLibraries(t, cudatest.Search(t).First...)
	for _, training := range []bool{false, true} {
		d, err := Choice{}.Open(Options{Training: training})
		if err := errors.Join(err, d.WhyNotGPU, d.Close()); err != nil || d.Kind != CUDA {
			t.Fatalf("training=%v: got %v, %v", training, d.Kind, err)
		}
	}
	if _, err := (Choice{CUDA, 99}).Open(Options{}); err == nil || !strings.Contains(err.Error(), "no GPU 99") {
		t.Errorf("cuda:99 gave %v", err)
	}
}

func TestAWrongGPUIsRefusedAndTheStepNamed(t *testing.T) {
	mock := cudatest.NewMock(t)
	useLibraries(t, mock.Search.First...)
	*mock.Setting("wrongFused") = 1
	requireRefusal(t, "differs from the CPU's", "nn.Conv{Stride:2}", "cuDNN, fused")
}

func TestAGPUThatSendsNothingBackIsRefused(t *testing.T) {
	mock := cudatest.NewMock(t)
	useLibraries(t, mock.Search.First...)
	mock.Break("sift")
	if _, err := (Choice{kind: CUDA}).Open(Options{}); !errors.Is(err, errMismatch) {
		t.Errorf("got %v", err)
	}
}

func TestANetworkIsRefusedIfOneOfItsOwnKernelsIsWrong(t *testing.T) {
	mock := cudatest.NewMock(t)
	useLibraries(t, mock.Search.First...)
	mock.Break("layerNorm")
	d, err := Choice{kind: CUDA}.Open(Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	load := func(op nn.Op) (engine.Plan, error) {
		graph := nn.NewGraph(nn.OpenWeights(nil, 1))
		return engine.Load(d, graph, []nn.Value{nn.Apply(op, graph.Input(nn.Shape{1, 1, 1, 16}))})
	}
	if _, err := load(nn.LayerNorm{}); err == nil || !strings.Contains(err.Error(), "nn.LayerNorm") {
		t.Errorf("a network with the wrong kernel gave %v", err)
	}
	if plan, err := load(nn.GELU{}); err != nil || !engine.Remote(plan) || plan.Close() != nil {
		t.Errorf("a network without it gave %v", err)
	}
}
