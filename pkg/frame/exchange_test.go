package frame

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/sparsight/sparsight/pkg/profile"
)

var (
	leaveIn  = flag.String("leave-in", "", "a folder in which to leave frames for another architecture")
	takeFrom = flag.String("take-from", "", "a folder of frames that another architecture left")
)

// exchanged calls visit with each case's name, profile, and a function that returns its frame and the digest of what it holds.
func exchanged(visit func(name string, p *profile.Profile, encode func() (frame, digest []byte))) {
	for i, p := range []*profile.Profile{profile.Default(), goldenProfile()} {
		e, img := NewEncoder(p, WithGrader(byTexture(p.Projection.BlockSize))), scene(590, 530>>(2*i), 9)
		for n, o := range []Options{{}, {MaxBytes: 900}, {Sampler: "entropy", BitsPerPixel: 0.2}, {Sampler: "uniform", Rate: 1, Step: 1}} {
			visit(fmt.Sprintf("%d-%d", i, n), p, func() ([]byte, []byte) {
				reads := p.Projection.Counts()
				values := dirty(newTiling(img.Width, img.Height, p.Projection.BlockSize).blockCount() * depthOf(reads))
				if err := e.Measure(values, img, o, reads); err != nil {
					panic(err)
				}
				return must(Marshal(must(e.Encode(img, Header{}, o)).Frame)), digestOf(values)
			})
		}
	}
}

func digestOf(values []float32) []byte {
	digest := sha256.Sum256(must(binary.Append(nil, binary.LittleEndian, values)))
	return digest[:]
}

// .ci/run has amd64 and arm64 each leave frames for the other.
func TestExchangeLeavesFrames(t *testing.T) {
	if *leaveIn == "" {
		t.Skip("there is no -leave-in")
	}
	exchanged(func(name string, _ *profile.Profile, encode func() ([]byte, []byte)) {
		frame, digest := encode()
		path := filepath.Join(*leaveIn, name)
		if err := errors.Join(os.WriteFile(path+Extension, frame, 0o600), os.WriteFile(path, digest, 0o600)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestExchangeDecodesExactly(t *testing.T) {
	if *takeFrom == "" {
		t.Skip("there is no -take-from")
	}
	exchanged(func(name string, p *profile.Profile, _ func() ([]byte, []byte)) {
		path := filepath.Join(*takeFrom, name)
		d := must(Decode(must(ReadFile(path+Extension)), p, 0))
		if !bytes.Equal(digestOf(whole(d, p.Projection.Counts())), must(os.ReadFile(path))) {
			t.Errorf("%s decodes on %s to other measurements than its encoder chose", path, runtime.GOARCH)
		}
	})
}
