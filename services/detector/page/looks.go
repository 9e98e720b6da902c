package page

import (
	"encoding/json"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// look waits while it has neither bytes nor a refusal.
type look struct {
	// ID is the region asked for, as X-Y-WIDTH-HEIGHT.
	ID string `json:"id"`
	// Box is the frame's pixels that it shows, or will.
	Box     [4]int `json:"box"`
	Bytes   int    `json:"bytes,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

const regionFormat = "%d-%d-%d-%d"

func describe(l *sparsightv1.Look, info *sparsightv1.FrameInfo) look {
	r := l.GetOrder().GetRegion()
	area := wire.Rectangle(r)
	shown := look{
		ID: fmt.Sprintf(regionFormat, r.GetX(), r.GetY(), r.GetWidth(), r.GetHeight()), Bytes: len(l.GetFrame()),
		Box: [4]int{area.Min.X, area.Min.Y, min(area.Max.X, int(info.GetWidth())), min(area.Max.Y, int(info.GetHeight()))},
	}
	if refusal := l.GetRefusal(); refusal != nil {
		shown.Refusal = "Declined: " + refusal.GetMessage()
	}
	return shown
}

func (p *page) info(r *http.Request) (*sparsightv1.FrameInfo, error) {
	entry, err := p.entry(r.Context(), r.PathValue("event"))
	if err != nil {
		return nil, err
	}
	return wire.EventInfo(entry.Event), nil
}

func (p *page) looks(w http.ResponseWriter, r *http.Request) error {
	info, err := p.info(r)
	if err != nil {
		return err
	}
	looks, err := p.Store().Looks(r.Context(), info)
	if err != nil {
		return err
	}
	shown := make([]look, len(looks))
	for i, l := range looks {
		shown[i] = describe(l, info)
	}
	return reply(w, shown)
}

func (p *page) ask(w http.ResponseWriter, r *http.Request) error {
	var b [4]float32
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&b); err != nil {
		return badRequest("the body must be a box, as [X0, Y0, X1, Y1]")
	}
	info, err := p.info(r)
	if err != nil {
		return err
	}
	response, err := p.LookCloser(r.Context(), &sparsightv1.LookCloserRequest{
		Source: info.GetSource(), Epoch: info.GetEpoch(), Sequence: info.GetSequence(), Retry: true,
		Box: &sparsightv1.Box{X0: b[0], Y0: b[1], X1: b[2], Y1: b[3]},
	})
	if err != nil {
		return err
	}
	return reply(w, describe(response.GetLook(), info))
}

func (p *page) lookPicture(w http.ResponseWriter, r *http.Request) error {
	region := &sparsightv1.Region{}
	if _, err := fmt.Sscanf(r.PathValue("region"), regionFormat, &region.X, &region.Y, &region.Width, &region.Height); err != nil {
		return badRequest("a closer look's name is X-Y-WIDTH-HEIGHT")
	}
	info, err := p.info(r)
	if err != nil {
		return err
	}
	l, err := p.Store().Look(r.Context(), info.GetSource(), &sparsightv1.LookOrder{Epoch: info.GetEpoch(), Sequence: info.GetSequence(), Region: region})
	if err != nil {
		return err
	}
	if l.GetFrame() == nil {
		return status.Error(codes.NotFound, "no such closer look has arrived")
	}
	decoder, err := p.open(l.GetFrame())
	if err != nil {
		return err
	}
	if decoder.Width*decoder.Height > frame.MaxCloserPixels {
		return badRequest("the encoder's answer is larger than a closer look may be")
	}
	return draw(w, r, decoder, decoder.Bounds(), 1)
}
