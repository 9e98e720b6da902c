package nvidia

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// Error is a status other than success.
type Error struct {
	Function    string
	Status      string
	OutOfMemory bool
}

func (e *Error) Error() string { return e.Function + ": " + e.Status }

// LoadDriver binds the driver. Like the others, it stays loaded for the life of the process.
func (s Search) LoadDriver() (*Driver, error) {
	d := new(Driver)
	return d, load(s, d, []string{"libcuda.so.1"}, func(code Result) (string, bool) {
		var name *byte
		if d.ErrorName(code, &name) != 0 {
			return fmt.Sprint("CUDA error ", code), false
		}
		return unix.BytePtrToString(name), code == driverOutOfMemory
	})
}

// LoadNVRTC binds the newest compiler whose output a driver of the given major version can run.
func (s Search) LoadNVRTC(cudaMajor int) (*NVRTC, error) {
	n := new(NVRTC)
	return n, load(s, n, versions("libnvrtc", cudaMajor), func(code CompileResult) (string, bool) { return n.ErrorString(code), false })
}

// LoadBLAS binds the newest cuBLASLt that a driver of the given major version can run.
func (s Search) LoadBLAS(cudaMajor int) (*BLAS, error) {
	b := new(BLAS)
	return b, load(s, b, versions("libcublasLt", cudaMajor), func(status BLASStatus) (string, bool) {
		return b.StatusName(status), status == blasOutOfMemory
	})
}

// LoadDNN binds cuDNN. Load NVRTC and cuBLASLt first: cuDNN asks the loader for them by name, and then gets ours.
func (s Search) LoadDNN() (*DNN, error) {
	d := new(DNN)
	return d, load(s, d, []string{"libcudnn.so.9"}, func(status DNNStatus) (string, bool) {
		reason := make([]byte, 1024)
		d.LastError(&reason[0], uintptr(len(reason)))
		return strings.TrimSpace(d.ErrorString(status) + " " + unix.ByteSliceToString(reason)), status == dnnOutOfMemory
	})
}

// The major versions of CUDA that this binding fits.
const (
	OldestCUDA = 12
	NewestCUDA = 13
)

func versions(library string, cudaMajor int) (names []string) {
	for major := min(cudaMajor, NewestCUDA); major >= OldestCUDA; major-- {
		names = append(names, fmt.Sprintf("%s.so.%d", library, major))
	}
	return names
}

// load fills a table's fields with the functions that their tags name.
func load[Table any, Status ~int32](s Search, table *Table, names []string, explain func(Status) (text string, outOfMemory bool)) error {
	library, path, err := s.open(names)
	if err != nil {
		return err
	}
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		name := field.Tag.Get("c")
		symbol, err := purego.Dlsym(library, name)
		if err != nil {
			return fmt.Errorf("%s is too old or too new: it lacks %s", path, name)
		}
		if field.Type.NumOut() == 0 || field.Type.Out(0) != reflect.TypeFor[error]() {
			purego.RegisterFunc(value.Addr().Interface(), symbol)
			continue
		}
		raw := reflect.New(reflect.FuncOf(slices.Collect(field.Type.Ins()), []reflect.Type{reflect.TypeFor[int32]()}, false))
		purego.RegisterFunc(raw.Interface(), symbol)
		value.Set(reflect.MakeFunc(field.Type, func(arguments []reflect.Value) []reflect.Value {
			var err error
			if status := raw.Elem().Call(arguments)[0].Int(); status != 0 {
				text, outOfMemory := explain(Status(status))
				err = &Error{name, text, outOfMemory}
			}
			return []reflect.Value{reflect.ValueOf(&err).Elem()}
		}))
	}
	return nil
}
