// Package cudatest gives tests a GPU: the real one when asked, or else a mock of NVIDIA's libraries that computes on the CPU.
package cudatest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

const (
	// ToolkitVariable names a folder with NVRTC and the headers, as tests/cuda/fetch-toolkit makes.
	ToolkitVariable = "SPARSIGHT_CUDA_TOOLKIT"
	// GPUVariable, when not empty, makes the tests use the real GPU, and fail without one.
	GPUVariable = "SPARSIGHT_TEST_GPU"
)

// Real reports whether the tests run on a real GPU.
func Real() bool { return os.Getenv(GPUVariable) != "" }

// Search finds the real libraries if Real, or else a mock's.
func Search(t testing.TB) nvidia.Search {
	if Real() {
		return nvidia.DefaultSearch()
	}
	return NewMock(t).Search
}

// Toolkit returns the folder that ToolkitVariable names, or skips the test.
func Toolkit(t testing.TB) string {
	folder := os.Getenv(ToolkitVariable)
	if folder == "" {
		t.Skipf("set %s to a folder made by tests/cuda/fetch-toolkit", ToolkitVariable)
	}
	return folder
}

// Compile runs g++ with the toolkit's headers.
func Compile(t testing.TB, arguments ...string) {
	t.Helper()
	headers, err := filepath.Glob(filepath.Join(Toolkit(t), "targets", "*", "include"))
	must(t, err)
	for _, folder := range append(headers, filepath.Join(Toolkit(t), "include")) {
		arguments = append(arguments, "-isystem", folder)
	}
	if output, err := exec.Command("g++", append(arguments, "-std=c++23")...).CombinedOutput(); err != nil {
		t.Fatalf("g++: %v\n%s", err, output)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Mock stands in for the driver, cuDNN and cuBLASLt. NVRTC is real. A process has one, so its tests cannot be parallel.
type Mock struct {
	Search nvidia.Search
	// Setting returns one of the fields of Settings in testdata/mock.h.
	Setting func(name string) *int64
	// Break makes one kernel do nothing.
	Break func(kernel string)
}

// NewMock resets the mock. When the test ends, it fails if a call broke a library's rules or anything was not freed.
func NewMock(t testing.TB) Mock {
	folder := build(t)
	library, err := purego.Dlopen(filepath.Join(folder, "mock.so"), purego.RTLD_NOW|purego.RTLD_LOCAL)
	must(t, err)
	m := Mock{Search: nvidia.Search{First: []string{folder, filepath.Join(Toolkit(t), "lib")}}}
	purego.RegisterLibFunc(&m.Setting, library, "mockSetting")
	purego.RegisterLibFunc(&m.Break, library, "mockBreak")
	m.Break("")
	for _, name := range []string{"memoryLimit", "refuseFused", "refuseMatmul", "wrongFused", "faultInFused", "violations", "graphLaunches"} {
		*m.Setting(name) = 0
	}
	before := *m.Setting("live")
	t.Cleanup(func() {
		if violations, live := *m.Setting("violations"), *m.Setting("live")-before; violations != 0 || live != 0 {
			t.Errorf("the mock saw %d calls break its rules, and %d things not freed", violations, live)
		}
	})
	return m
}

// build compiles the mock once for each version of its sources, and keeps it beside the toolkit.
func build(t testing.TB) string {
	toolkit := Toolkit(t)
	_, self, _, _ := runtime.Caller(0)
	sources, kernels := filepath.Join(self, "..", "testdata"), filepath.Join(self, "..", "..", "kernels")
	hash := sha256.New()
	for _, folder := range []string{sources, kernels} {
		files, err := os.ReadDir(folder)
		must(t, err)
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(folder, file.Name()))
			must(t, err)
			hash.Write(text)
		}
	}
	folder := filepath.Join(toolkit, fmt.Sprintf("mock-%.8x", hash.Sum(nil)))
	if _, err := os.Stat(folder); err == nil {
		return folder
	}
	draft, err := os.MkdirTemp(toolkit, "draft")
	must(t, err)
	defer os.RemoveAll(draft)
	// The sanitiser traps on a misaligned quad, which a GPU faults on and a CPU would let pass.
	Compile(t, "-O2", "-march=native", "-fno-strict-aliasing", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-w",
		"-shared", "-fPIC", "-Wl,-Bsymbolic", "-I", kernels, filepath.Join(sources, "mock.cpp"), "-o", filepath.Join(draft, "mock.so"))
	for _, name := range []string{"libcuda.so.1", "libcudnn.so.9", "libcublasLt.so.12", "libcublasLt.so.13"} {
		must(t, os.Symlink("mock.so", filepath.Join(draft, name)))
	}
	if err := os.Rename(draft, folder); !os.IsExist(err) { // another package's tests may have been quicker
		must(t, err)
	}
	return folder
}
