//go:build !amd64 || noasm

package integer

func vectorSets() []*Set { return nil }
