package nvidia_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/engine/cuda/cudatest"
	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

// An argument fits if it has the header's type but for const, or if the header takes any address.
const fitsHeaders = `
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>
#include <cstddef>
#include <type_traits>
using namespace std;
template <class T> struct Bare { using type = T; };
template <class T> struct Bare<const T> : Bare<T> {};
template <class T> struct Bare<T*> { using type = typename Bare<T>::type*; };
template <class C, class Go, class B = typename Bare<C>::type> constexpr bool fits =
  is_same_v<B, Go> || (is_same_v<B, void*> && (is_same_v<Go, float*> || is_same_v<Go, CUdeviceptr>));
struct Status;
template <class C> constexpr bool fits<C, Status> =
  is_same_v<C, CUresult> || is_same_v<C, nvrtcResult> || is_same_v<C, cudnnStatus_t> || is_same_v<C, cublasStatus_t>;
template <class R, class... C, class GoR, class... Go> constexpr bool binds(R (*)(C...), GoR (*)(Go...)) {
  return fits<R, GoR> && (fits<C, Go> && ...);
}
static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0 && CUDNN_STATUS_SUCCESS == 0 && CUBLAS_STATUS_SUCCESS == 0);
`

func TestBindingMatchesTheHeaders(t *testing.T) {
	api, err := os.ReadFile("api.go")
	if err != nil {
		t.Fatal(err)
	}
	var checks strings.Builder
	check := func(format string, arguments ...any) {
		fmt.Fprintf(&checks, "static_assert("+format+");\n", arguments...)
	}

	cTypes := map[string]string{
		"int32": "int", "uint32": "unsigned", "int": "int64_t", "uint64": "unsigned long long", "uintptr": "size_t", "uint8": "unsigned char",
		"float32": "float", "float64": "double", "string": "char*", "Pointer": "void*", "error": "Status",
	}
	sizes := map[string]int{"int32": 4, "uint32": 4, "uint64": 8, "uintptr": 8, "[8]uint64": 64, "struct {": int(reflect.TypeFor[nvidia.Heuristic]().Size())}
	for _, m := range regexp.MustCompile(`(?m)^(?:\t|type )(\w+) +(\S+|struct \{) +// (\w+)$`).FindAllStringSubmatch(string(api), -1) {
		cTypes[m[1]] = m[3]
		check("sizeof(%s) == %d", m[3], sizes[m[2]])
	}
	for field := range reflect.TypeFor[nvidia.Heuristic]().Fields() {
		if name := field.Tag.Get("c"); name != "" {
			check("offsetof(%s, %s) == %d", cTypes["Heuristic"], name, field.Offset)
		}
	}

	constants := regexp.MustCompile(`(?m)^\t\w+ +(\w+) += (\d+) +// (\w+)$`).FindAllStringSubmatch(string(api), -1)
	if declared := strings.Count(string(api), " = "); len(constants) != declared {
		t.Fatalf("%d of %d constants have a C name", len(constants), declared)
	}
	for _, m := range constants {
		check("%s == %s", m[3], m[2])
		if m[1] != "uint32" {
			check("is_same_v<decltype(%s), %s>", m[3], cTypes[m[1]])
		}
	}

	var inC func(reflect.Type) string
	inC = func(goType reflect.Type) string {
		switch {
		case goType == reflect.TypeFor[*byte]():
			return "char*"
		case goType.Kind() == reflect.Pointer:
			return inC(goType.Elem()) + "*"
		}
		return cTypes[goType.Name()]
	}
	functions := 0
	for _, table := range []reflect.Type{
		reflect.TypeFor[nvidia.Driver](), reflect.TypeFor[nvidia.NVRTC](), reflect.TypeFor[nvidia.DNN](), reflect.TypeFor[nvidia.BLAS](),
	} {
		for field := range table.Fields() {
			name, result, arguments := field.Tag.Get("c"), "void", []string{}
			for argument := range field.Type.Ins() {
				arguments = append(arguments, inC(argument))
			}
			if field.Type.NumOut() > 0 {
				result = inC(field.Type.Out(0))
			}
			// The driver keeps old functions under their first names, and the header renames calls to the new ones.
			fmt.Fprintf(&checks, "#ifdef %s\n#error %[1]s has a newer version\n#endif\n", name)
			check("binds(%s, (%s (*)(%s))nullptr)", name, result, strings.Join(arguments, ", "))
			functions++
		}
	}
	source := filepath.Join(t.TempDir(), "checks.cpp")
	if err := os.WriteFile(source, []byte(fitsHeaders+checks.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	cudatest.Compile(t, "-fsyntax-only", "-w", source)
	t.Logf("checked %d functions and %d constants", functions, len(constants))
}

func TestSearchFindsPythonPackages(t *testing.T) {
	prefix := t.TempDir()
	broken := filepath.Join(prefix, "lib", "python3.12", "site-packages", "nvidia", "cudnn", "lib", "libcudnn.so.9")
	if err := errors.Join(os.MkdirAll(filepath.Dir(broken), 0o700), os.WriteFile(broken, []byte("not a library"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := (nvidia.Search{}).LoadDNN(); err == nil {
		t.Skip("cuDNN is on the loader's path, which comes first")
	} else if !errors.Is(err, nvidia.ErrNotFound) || !strings.Contains(err.Error(), "libcudnn.so.9") {
		t.Errorf("with nowhere to look: %v", err)
	}
	t.Setenv(nvidia.LibrariesVariable, "")
	t.Setenv("PATH", filepath.Join(prefix, "bin"))
	search := nvidia.DefaultSearch()
	search.Last = search.Last[len(search.Last)-1:] // leave out this machine's own toolkit
	if _, err := search.LoadDNN(); err == nil || !strings.Contains(err.Error(), broken) {
		t.Errorf("the error does not name the broken file: %v", err)
	}
}

func TestCompileErrorsCarryTheLog(t *testing.T) {
	nvrtc, err := nvidia.Search{First: []string{filepath.Join(cudatest.Toolkit(t), "lib")}}.LoadNVRTC(nvidia.NewestCUDA)
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = nvrtc.Build("__global__ void f() { missing(); }", 90)
	if err == nil || !strings.Contains(err.Error(), "NVRTC_ERROR_COMPILATION") || !strings.Contains(err.Error(), `"missing" is undefined`) {
		t.Errorf("got %v", err)
	}
}
