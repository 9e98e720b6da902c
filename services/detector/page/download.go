package page

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/export"
	"github.com/sparsight/sparsight/pkg/geo"
	"github.com/sparsight/sparsight/services/detector/store"
)

// stallTimeout ends a download that its reader has stopped reading.
const stallTimeout = time.Minute

// download writes one event's detections, or the whole history's. GeoJSON leaves out the frames that cannot be
// placed, and is an error if that is all of them.
func (p *page) download(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	f, err := p.filter(query)
	if err != nil {
		return err
	}
	body := &attachment{w: w, format: query.Get("format")}
	var document export.Writer
	switch body.format {
	case "geojson":
		document, body.mediaType = export.NewGeoJSON(body), "application/geo+json"
	case "csv":
		document, body.mediaType = export.NewCSV(body), "text/csv; charset=utf-8"
	default:
		return badRequest("the format must be geojson or csv")
	}
	entries := p.wholeLog(r.Context())
	if query.Has("event") {
		f.sources = nil
		entries = func(yield func(*store.Entry, error) bool) { yield(p.entry(r.Context(), query.Get("event"))) }
	}
	if err = write(document, entries, f); err != nil && body.begun {
		panic(http.ErrAbortHandler) // A cut file must not pass for a whole one.
	}
	return err
}

func write(document export.Writer, entries iter.Seq2[*store.Entry, error], f filter) error {
	var unplaced error
	var written bool
	for entry, err := range entries {
		if err != nil {
			return err
		}
		if entry.Event.GetResult() == nil || !f.passes(entry.Event) {
			continue
		}
		switch err := document.Write(f.apply(entry.Event.GetResult())); {
		case errors.Is(err, geo.ErrUnplaced):
			unplaced = err
		case err != nil:
			return err
		default:
			written = true
		}
	}
	if unplaced != nil && !written {
		return status.Errorf(codes.FailedPrecondition, "%v; CSV gives pixels", unplaced)
	}
	return document.Close()
}

// wholeLog yields what the log holds now, oldest first.
func (p *page) wholeLog(ctx context.Context) iter.Seq2[*store.Entry, error] {
	return func(yield func(*store.Entry, error) bool) {
		end, err := p.Store().End(ctx)
		for at := (store.Cursor{Log: end.Log}); err == nil && at.Sequence < end.Sequence; {
			var entry *store.Entry
			if entry, err = p.Store().Read(ctx, at); entry == nil || !yield(entry, nil) {
				break
			}
			at = entry.Cursor
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// attachment sends its headers with its first bytes, so that an error before them can still be told.
type attachment struct {
	w                 http.ResponseWriter
	format, mediaType string
	begun             bool
}

func (a *attachment) Write(data []byte) (int, error) {
	if err := http.NewResponseController(a.w).SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil || len(data) == 0 {
		return 0, err
	}
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", a.mediaType)
		a.w.Header().Set("Content-Disposition", "attachment; filename=detections."+a.format)
	}
	return a.w.Write(data)
}
