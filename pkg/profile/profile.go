// Package profile holds what an encoder and a detector must agree on: the projection,
// the quantiser and the coder's tables. A frame names its profile by ID.
package profile

import (
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/sparsight/sparsight/pkg/bitstream"
	"github.com/sparsight/sparsight/pkg/safetensors"
	"github.com/sparsight/sparsight/pkg/sampling"
)

//go:generate go run ./fit $SPARSIGHT_DATA/nwpu-vhr10/train.json default.safetensors ../sampler/weights/default.sampler ../model/weights/default.safetensors

//go:embed default.safetensors
var defaultFile []byte

// Profile is a sensing profile. It must not be changed once made, and is then safe for concurrent use.
type Profile struct {
	Projection *sampling.Projection
	Tables     *bitstream.Tables
	Coder      *bitstream.Coder

	id func() uint64
}

// New returns a profile for a copy of p, with tables that no image has informed.
// It panics unless p.Validate passes.
func New(p *sampling.Projection) *Profile {
	return must(WithTables(p, bitstream.NewTables(p.BlockSize, p.Counts())))
}

// WithTables returns a profile for a copy of p. It keeps tables.
func WithTables(p *sampling.Projection, tables *bitstream.Tables) (*Profile, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	coder, err := bitstream.NewCoder(tables, p.BlockSize, p.Counts())
	if err != nil {
		return nil, err
	}
	profile := &Profile{Projection: p.Clone(), Tables: tables, Coder: coder}
	profile.id = sync.OnceValue(profile.hash)
	return profile, nil
}

var loadDefault = sync.OnceValue(func() *Profile { return must(parse(defaultFile)) })

// Default returns the built-in profile: a DCT of 16×16 blocks, with tables fitted to aerial images.
func Default() *Profile { return loadDefault() }

func must(p *Profile, err error) *Profile {
	if err != nil {
		panic(fmt.Errorf("profile: %w", err))
	}
	return p
}

// ID identifies the profile by its content. It has 28 bits, which take four bytes of a frame. Print it as %07x.
func (p *Profile) ID() uint64 { return p.id() }

// hash does not depend on how a file's header happens to be written.
func (p *Profile) hash() uint64 {
	var f safetensors.File
	p.Store(&f)
	h := sha256.New()
	fmt.Fprintf(h, "%s\n", version)
	for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
		fmt.Fprintf(h, "%s %d\n", name, len(f.Tensors[name].Data))
		h.Write(f.Tensors[name].Data)
	}
	return binary.BigEndian.Uint64(h.Sum(nil)) >> (64 - 28)
}
