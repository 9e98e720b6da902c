//go:build noasm || !(amd64 || arm64)

package lanewise

// Available returns every set that this processor runs, slowest first.
func Available() []Set { return []Set{Portable} }
