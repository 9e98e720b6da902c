// Package page is the ground station: a page for browsers, and the calls behind it. It does not
// check who is calling, which pkg/server does.
package page

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	maxBodyBytes = 4 << 10
	// Each kind of work has its own few turns, so that a page takes little from detection and a slow kind blocks no other.
	callTurns, pictureTurns, downloadTurns = 4, 2, 2
)

//go:embed static
var static embed.FS

// Station is the detector behind the page.
type Station interface {
	Store() *store.Store
	Status() Status
	// Profile is nil unless a loaded model has it.
	Profile(id uint64) *profile.Profile
	LookCloser(context.Context, *sparsightv1.LookCloserRequest) (*sparsightv1.LookCloserResponse, error)
}

// Status is the detector's state.
type Status struct {
	Model    string   `json:"model"`
	Device   string   `json:"device"`
	Classes  []string `json:"classes"`
	MinScore float32  `json:"minScore"`
	Sources  []Source `json:"sources"`
}

// Source is a device that has been linked to this detector.
type Source struct {
	Name   string `json:"name"`
	Linked bool   `json:"linked"`
	// Backlog is the frames in its spool, as last reported.
	Backlog uint32 `json:"backlog"`
}

type page struct {
	Station
	opened openedFrames
}

// New returns the page's handler.
func New(station Station) http.Handler {
	p, routes := &page{Station: station}, http.NewServeMux()
	files, _ := fs.Sub(static, "static")
	routes.Handle("GET /", http.FileServerFS(files))
	calls, pictures := semaphore.NewWeighted(callTurns), semaphore.NewWeighted(pictureTurns)
	routes.Handle("GET /api/status", inTurn(calls, func(w http.ResponseWriter, _ *http.Request) error { return reply(w, p.Status()) }))
	routes.Handle("GET /api/events", inTurn(calls, p.history))
	routes.Handle("GET /api/events/{event}", inTurn(calls, p.detail))
	routes.Handle("GET /api/events/{event}/looks", inTurn(calls, p.looks))
	routes.Handle("POST /api/events/{event}/looks", inTurn(calls, p.ask))
	routes.Handle("GET /api/events/{event}/looks/{region}", inTurn(pictures, p.lookPicture))
	routes.Handle("GET /api/events/{event}/tiles/{tile}", inTurn(pictures, p.tile))
	routes.Handle("GET /api/download", inTurn(semaphore.NewWeighted(downloadTurns), p.download))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		routes.ServeHTTP(w, r)
	})
}

// inTurn answers a failure with its reason, as plain text.
func inTurn(turns *semaphore.Weighted, handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := turns.Acquire(r.Context(), 1)
		if err == nil {
			defer turns.Release(1)
			err = handle(w, r)
		}
		if err != nil {
			failure := status.Convert(wire.Status(err))
			http.Error(w, failure.Message(), httpStatus(failure.Code()))
		}
	}
}

func httpStatus(code codes.Code) int {
	switch code {
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.NotFound:
		return http.StatusNotFound
	case codes.FailedPrecondition:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	default:
		return http.StatusServiceUnavailable
	}
}

func reply[T any](w http.ResponseWriter, value T) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(value)
}

func badRequest(format string, values ...any) error {
	return status.Errorf(codes.InvalidArgument, format, values...)
}
