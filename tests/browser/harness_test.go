// Package browser tests the ground station's page in headless Chromium, against both services.
// SPARSIGHT_CHROMIUM names the browser if it is not on the PATH, and SPARSIGHT_SCREENSHOTS a folder for pictures.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/sparsight/sparsight/pkg/box"
	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/sampler"
	"github.com/sparsight/sparsight/pkg/scene"
	"github.com/sparsight/sparsight/pkg/server"
	"github.com/sparsight/sparsight/pkg/spool"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector"
	"github.com/sparsight/sparsight/services/detector/store"
	"github.com/sparsight/sparsight/services/encoder"
)

// patience only ends a test that would otherwise hang.
const patience = 2 * time.Minute

// labels stands in for a model, so that the page's numbers are known. It finds a named scene's own
// objects, with scores of 0.9 and 0.5 in turn.
type labels struct{ sync.Map }

func (l *labels) Detect(_ context.Context, f *sparsightv1.Frame, _ float32) (found []box.Detection, _ error) {
	drawn, _ := l.Load(f.GetName())
	if drawn.(scene.Scene).Objects == nil { // as from a classifier
		return []box.Detection{{Box: box.Box{X1: float32(f.GetWidth()), Y1: float32(f.GetHeight())}, Score: 0.8, WholeFrame: true}}, nil
	}
	for i, object := range drawn.(scene.Scene).Objects {
		found = append(found, box.Detection{Box: object.Box, Oriented: object.Rectangle(), Class: object.Class, Score: 0.9 - 0.4*float32(i%2)})
		if f.GetName() == "masked" {
			found[i].Mask = box.NewMask(object.Outline)
		}
	}
	return found, nil
}

// site is a detector, which can be started again on the same folder and ports.
type site struct {
	*testing.T
	kit           sampler.Kit
	labels        labels
	folder        string
	identity      *identity.Identity
	address, page string
	url           string
	stop          func()
}

func newSite(t *testing.T, id *identity.Identity) *site {
	s := &site{T: t, folder: t.TempDir(), identity: id, address: "127.0.0.1:0", page: "127.0.0.1:0"}
	var err error
	s.kit, err = sampler.Default()
	s.must(err)
	s.start()
	t.Cleanup(func() { s.stop() })
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) start() {
	model := detector.Model{Finder: &s.labels, ID: "labels", Device: "cpu", Profile: s.kit.Profile, Classes: scene.Classes}
	service, err := detector.New(s.Context(), detector.Config{Models: detector.Fixed(model), Store: store.Config{Folder: s.folder, Limits: store.Limits{
		QueueBytes: 1 << 26, SourceFrames: 100, SourceBytes: 1 << 24, LogBytes: 1 << 26, LogAge: time.Hour, KeptBytes: 1 << 26,
	}}}, zap.NewNop(), prometheus.NewRegistry())
	s.must(err)
	served, err := server.Listen(server.Config{
		Listen: s.address, PageListen: s.page, MetricsListen: server.MetricsOff, StopTimeout: time.Second, Identity: s.identity,
	}, service, zap.NewNop(), prometheus.NewRegistry())
	s.must(err)
	s.address, s.url = served.Addr(), served.PageURL()
	s.page = filepath.Base(s.url)
	stop := served.Start()
	s.stop = sync.OnceFunc(func() { _ = stop(); service.Close() })
}

// link is a TCP proxy that can be cut.
type link struct {
	address string
	mu      sync.Mutex
	down    bool
	conns   []net.Conn
}

func (s *site) newLink() *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	l, target := &link{address: listener.Addr().String()}, s.address
	s.Cleanup(func() { _ = listener.Close(); l.set(true) })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.join(near, target)
		}
	}()
	return l
}

func (l *link) join(near net.Conn, target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.down {
		if far, err := net.Dial("tcp", target); err == nil {
			l.conns = append(l.conns, near, far)
			carry := func(to, from net.Conn) { _, _ = io.Copy(to, from); _ = to.Close() }
			go carry(near, far)
			go carry(far, near)
			return
		}
	}
	_ = near.Close()
}

func (l *link) set(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.down, l.conns = down, nil
}

// drone is an encoder, which can be started again on the same folder.
type drone struct {
	site    *site
	config  encoder.Config
	service *encoder.Service
	stop    func()
}

func (s *site) newDrone(name, detector string, changes ...func(*encoder.Config)) *drone {
	d := &drone{site: s, config: encoder.Config{
		Detector: client.Target{Address: detector}, Source: name, Kit: s.kit, Workers: 1, Folder: s.TempDir(), Spool: spool.Limits{Frames: 100, Bytes: 1 << 24},
	}}
	for _, change := range changes {
		change(&d.config)
	}
	d.start()
	s.Cleanup(func() { d.stop() })
	return d
}

func (d *drone) start() {
	service, err := encoder.New(d.config, zap.NewNop(), prometheus.NewRegistry())
	d.site.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _, _ = service.Run(ctx), service.Close() })
	d.service, d.stop = service, func() { cancel(); running.Wait() }
}

func (d *drone) send(name string, drawn scene.Scene, place *sparsightv1.Georeference) *sparsightv1.FrameInfo {
	d.site.labels.Store(name, drawn)
	image := drawn.Image
	response, err := d.service.Encode(d.site.Context(), &sparsightv1.EncodeRequest{
		Name: name, Image: image.Pix, Georeference: place, Sampling: &sparsightv1.Sampling{Sampler: "uniform", MaxBytes: uint32(200 + image.Width*image.Height/120)},
		Layout: &sparsightv1.PixelLayout{Width: uint32(image.Width), Height: uint32(image.Height), Stride: uint32(image.Stride), Format: sparsightv1.PixelFormat_PIXEL_FORMAT_RGB},
	})
	d.site.must(err)
	return response.GetInfo()
}

// tab is the page, open in a browser of its own.
type tab struct {
	*site
	ctx context.Context
}

func (s *site) open() tab {
	var path string
	for _, name := range []string{os.Getenv("SPARSIGHT_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		found, _ := exec.LookPath(name)
		path = cmp.Or(path, found)
	}
	if path == "" {
		s.Skip("Chromium is not on the PATH, or in SPARSIGHT_CHROMIUM")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(patience))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	s.Cleanup(func() { cancel(); free() })
	s.must(chromedp.Do(ctx, chromedp.Navigate(s.url)))
	b := tab{s, ctx}
	b.evaluate[bool](`window.faults = [];
		for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) addEventListener(kind, (e) => faults.push(kind + ": " + (e.message ?? e.reason ?? e.violatedDirective)));
		window.$ = (selector) => document.querySelector(selector);
		window.all = (selector) => [...document.querySelectorAll(selector)];
		true`)
	s.Cleanup(func() {
		if faults := b.evaluate[[]string]("faults"); len(faults) > 0 {
			s.Errorf("the page had faults: %q", faults)
		}
	})
	b.await(`$("#link").textContent === "Live"`)
	return b
}

func (b tab) evaluate[T any](expression string) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b tab) await(format string, values ...any) {
	b.Helper()
	condition := fmt.Sprintf(format, values...)
	for deadline := time.Now().Add(patience); !b.evaluate[bool]("Boolean(" + condition + ")"); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s; the page says:\n%s", condition, b.evaluate[string]("document.body.innerText"))
		}
	}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	b.must(chromedp.Do(ctx, steps...))
}

// click uses the mouse.
func (b tab) click(selector string) {
	b.Helper()
	b.await("$(%q)?.offsetParent", selector)
	at := b.evaluate[[]float64](fmt.Sprintf(`{ const r = $(%q).getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2] }`, selector))
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

func (b tab) choose(selector, value string) {
	b.evaluate[bool](fmt.Sprintf(`$(%q).value = %q; ["input", "change"].every((kind) => $(%[1]q).dispatchEvent(new Event(kind)))`, selector, value))
}

// settle waits until the picture has all that it wants.
func (b tab) settle() {
	b.evaluate[bool](`new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))`)
	b.await(`$("#view").ariaBusy === "false"`)
}

func (b tab) screenshot(name string) {
	if folder := os.Getenv("SPARSIGHT_SCREENSHOTS"); folder != "" {
		b.settle()
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		b.must(cmp.Or(err, os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600)))
	}
}
