//go:build !(amd64 || arm64) || noasm

package integer

func vectorSets() []*Set { return nil }
