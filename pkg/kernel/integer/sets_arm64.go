//go:build !noasm

package integer

import "golang.org/x/sys/cpu"

func vectorSets() []*Set {
	neon := Set{
		name: "neon", signed: true, tiles: [][]tile{{{4, convolveU8Tile4x16NEON}, {1, convolveU8Tile1x16NEON}}},
		gather: gatherF32Tile16NEON, wideGather: gatherF32Tile64NEON, widePanels: 4, quantise: quantiseF32NEON,
	}
	if !cpu.ARM64.HasASIMDDP {
		return []*Set{&neon}
	}
	dot := neon
	dot.name, dot.tiles = "neon-dot", [][]tile{{{4, convolveU8Tile4x16NEONDot}, {1, convolveU8Tile1x16NEONDot}}}
	return []*Set{&neon, &dot}
}
