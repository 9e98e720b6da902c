package page

import (
	"context"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/preview"
	"github.com/sparsight/sparsight/pkg/wire"
)

const (
	tileSide = 512
	// Frames stay open for their next tiles, within these limits. The latest always does.
	maxOpenFrames = 8
	maxOpenBytes  = 32 << 20
)

type openFrame struct {
	id      string
	bytes   int
	decoder *frame.Decoder
}

// openedFrames is latest first.
type openedFrames struct {
	mu     sync.Mutex
	frames []openFrame
}

func (o *openedFrames) find(id string) *frame.Decoder {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.frames, func(f openFrame) bool { return f.id == id }); i >= 0 {
		return o.frames[i].decoder
	}
	return nil
}

func (o *openedFrames) add(latest openFrame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	kept, bytes := []openFrame{latest}, latest.bytes
	for _, f := range o.frames {
		if f.id != latest.id && len(kept) < maxOpenFrames && bytes+f.bytes <= maxOpenBytes {
			kept, bytes = append(kept, f), bytes+f.bytes
		}
	}
	o.frames = kept
}

// decoder opens an event's frame.
func (p *page) decoder(ctx context.Context, id string) (*frame.Decoder, error) {
	if decoder := p.opened.find(id); decoder != nil {
		return decoder, nil
	}
	entry, err := p.entry(ctx, id)
	if err != nil {
		return nil, err
	}
	data, err := p.Store().Kept(ctx, entry.Key)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, status.Error(codes.NotFound, "the detector keeps only its latest frames (--preview-mib), and this is not among them")
	}
	decoder, err := p.open(data)
	if err == nil {
		p.opened.add(openFrame{id, len(data), decoder})
	}
	return decoder, err
}

func (p *page) open(data []byte) (*frame.Decoder, error) {
	f, err := frame.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	sensing := p.Profile(f.GetProfileId())
	if sensing == nil {
		return nil, fmt.Errorf("%w: no model is loaded for profile %s", frame.ErrUnknownProfile, wire.ProfileID(f.GetProfileId()))
	}
	return frame.NewDecoder(f, sensing)
}

// tile draws the square named SHRINK-COLUMN-ROW.
func (p *page) tile(w http.ResponseWriter, r *http.Request) error {
	var shrink, column, row uint16
	if _, err := fmt.Sscanf(r.PathValue("tile"), "%d-%d-%d", &shrink, &column, &row); err != nil {
		return badRequest("a tile's name is SHRINK-COLUMN-ROW")
	}
	decoder, err := p.decoder(r.Context(), r.PathValue("event"))
	if err != nil {
		return err
	}
	side := tileSide * int(shrink)
	return draw(w, r, decoder, image.Rect(0, 0, side, side).Add(image.Pt(int(column), int(row)).Mul(side)), int(shrink))
}

func draw(w http.ResponseWriter, r *http.Request, decoder *frame.Decoder, area image.Rectangle, shrink int) error {
	picture, err := preview.Part(r.Context(), decoder, area, shrink)
	if err != nil {
		return badRequest("%v", err)
	}
	w.Header().Set("Content-Type", "image/png")
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, picture.RGBA())
}
