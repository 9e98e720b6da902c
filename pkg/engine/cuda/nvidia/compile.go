package nvidia

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Build compiles CUDA C++ to machine code for a compute capability, such as 90. The log holds any warnings.
func (n *NVRTC) Build(source string, capability int, options ...string) (binary []byte, log string, err error) {
	var program Program
	if err := n.Create(&program, source, "kernels.cu", 0, nil, nil); err != nil {
		return nil, "", err
	}
	defer func() { err = errors.Join(err, n.Destroy(&program)) }()
	var pointers []*byte
	for _, option := range append([]string{fmt.Sprint("--gpu-architecture=sm_", capability)}, options...) {
		pointers = append(pointers, &append([]byte(option), 0)[0])
	}
	failure := n.Compile(program, int32(len(pointers)), &pointers[0])
	text, err := fetch(program, n.LogSize, n.Log)
	log = unix.ByteSliceToString(text)
	if err := errors.Join(failure, err); err != nil {
		return nil, log, fmt.Errorf("compile for sm_%d: %w\n%s", capability, err, log)
	}
	binary, err = fetch(program, n.BinarySize, n.Binary)
	return binary, log, err
}

func fetch(program Program, measure func(Program, *uintptr) error, read func(Program, *byte) error) ([]byte, error) {
	var size uintptr
	if err := measure(program, &size); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, read(program, &data[0])
}
