//go:build !noasm

package lanewise

// Available returns every set that this processor runs, slowest first.
func Available() []Set { return []Set{Portable, NEON} }
