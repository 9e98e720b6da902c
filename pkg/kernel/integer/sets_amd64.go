//go:build !noasm

package integer

import "golang.org/x/sys/cpu"

func vectorSets() (sets []*Set) {
	x86 := &cpu.X86
	if !x86.HasAVX2 {
		return nil
	}
	avx2 := Set{
		name: "avx2", tiles: [][]tile{{{4, convolveU8Tile4x16AVX2}, {1, convolveU8Tile1x16AVX2}}},
		gather: gatherF32Tile16AVX2, wideGather: gatherF32Tile64AVX2, widePanels: 4, quantise: quantiseF32AVX2, combine: combineU8AVX2,
	}
	sets = append(sets, &avx2)
	if x86.HasAVXVNNI {
		vnni := avx2
		vnni.name, vnni.tiles = "avx-vnni", [][]tile{{{6, convolveU8Tile6x16AVXVNNI}, {4, convolveU8Tile4x16AVXVNNI}, {1, convolveU8Tile1x16AVXVNNI}}}
		sets = append(sets, &vnni)
	}
	if x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512VL && x86.HasAVX512VNNI {
		sets = append(sets, &Set{
			name: "avx512-vnni",
			tiles: [][]tile{
				{{8, convolveU8Tile8x16AVX512VNNI}, {1, convolveU8Tile1x16AVX512VNNI}},
				{{8, convolveU8Tile8x32AVX512VNNI}, {4, convolveU8Tile4x32AVX512VNNI}, {1, convolveU8Tile1x32AVX512VNNI}},
				{{8, convolveU8Tile8x48AVX512VNNI}, {4, convolveU8Tile4x48AVX512VNNI}, {1, convolveU8Tile1x48AVX512VNNI}},
			},
			gather: gatherF32Tile16AVX2, wideGather: gatherF32Tile128AVX512VNNI, widePanels: 8, quantise: quantiseF32AVX512VNNI, combine: combineU8AVX2,
		})
	}
	return sets
}
