//go:build !noasm

package lanewise

import "github.com/sparsight/sparsight/pkg/kernel"

// Available returns every set that this processor runs, slowest first.
func Available() []Set { return []Set{Portable, AVX2, AVX512}[:min(kernel.Best(), kernel.AVX512)+1] }
