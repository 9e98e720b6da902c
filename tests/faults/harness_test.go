//go:build linux

// Package faults holds the real binaries to their delivery promise, under faults and load. Each test
// has a short form. SPARSIGHT_LONG=1 runs the full ones, and SPARSIGHT_SEED picks other faults.
package faults

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/identity"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/profile"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const (
	// patience only ends a test that would otherwise hang.
	patience = 3 * time.Minute

	binariesVariable = "SPARSIGHT_BINARIES"
	mountsVariable   = "FAULTS_OWN_MOUNTS"
)

func TestMain(m *testing.M) {
	if config := os.Getenv(natsVariable); config != "" {
		runNATS(config)
	}
	if os.Getenv(mountsVariable) != "" {
		os.Exit(m.Run())
	}
	if err := runWithBinaries(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runWithBinaries runs the tests in a mount namespace of their own, if it can, where they may mount small disks.
func runWithBinaries(m *testing.M) error {
	if os.Getenv(binariesVariable) == "" {
		binaries, err := os.MkdirTemp("", "sparsight-faults-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(binaries)
		build := exec.Command("go", "build", "-o", binaries, "github.com/sparsight/sparsight/cmd/...")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building: %w\n%s", err, output)
		}
		_ = os.Setenv(binariesVariable, binaries)
	}
	inner := exec.Command(os.Args[0], os.Args[1:]...)
	inner.Stdout, inner.Stderr, inner.Env = os.Stdout, os.Stderr, append(os.Environ(), mountsVariable+"=1")
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if inner.Start() == nil {
		return inner.Wait()
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

func long() bool { return os.Getenv("SPARSIGHT_LONG") != "" }

// size picks the short form's value or the long one's.
func size[T any](short, full T) T {
	if long() {
		return full
	}
	return short
}

// site is a folder with a CA and a tiny untrained model, in which programs run.
type site struct {
	*testing.T
	dir    string
	random *rand.Rand
}

func newSite(t *testing.T) *site {
	// `go test` reuses a pass until a file that the test looked at changes, and cannot see what the build read.
	for _, sources := range []string{"cmd", "pkg", "proto", "services"} {
		_ = filepath.WalkDir(filepath.Join("..", "..", sources), func(_ string, _ fs.DirEntry, err error) error { return err })
	}
	seed, _ := strconv.ParseUint(cmp.Or(os.Getenv("SPARSIGHT_SEED"), "1"), 10, 64)
	s := &site{t, t.TempDir(), rand.New(rand.NewPCG(seed, 0))}
	architecture := model.DefaultDesign().Architecture(profile.Default().Projection)
	architecture.StemWidth, architecture.NeckWidth = 16, 16
	for i := range architecture.Stages {
		architecture.Stages[i].Width, architecture.Stages[i].Blocks = 16, 0
	}
	architecture.Stages = architecture.Stages[:1]
	tiny, err := model.New(architecture, []string{"airplane", "ship"}, profile.Default(), 1)
	s.must(err)
	// An untrained network finds something everywhere, which would be all that the tests measured.
	for _, param := range tiny.Weights.Params() {
		if strings.Contains(param.Name, ".output.") && len(param.Data) < 64 {
			for class := range model.Prediction(param.Data).Logits(2) {
				model.Prediction(param.Data).Logits(2)[class] = -12
			}
		}
	}
	s.must(tiny.Save(s.path("tiny.safetensors")))
	s.cli("certs", "init")
	for _, role := range []string{"detector", "device", "camera", "subscriber", "monitor", "broker"} {
		s.cli("certs", "issue", role, "--role", role)
	}
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) path(names ...string) string { return filepath.Join(s.dir, filepath.Join(names...)) }

func (s *site) command(program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(os.Getenv(binariesVariable), program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SPARSIGHT_") }), "XDG_STATE_HOME="+s.dir)
	return cmd
}

func (s *site) cli(args ...string) {
	s.Helper()
	output, err := s.command("sparsight", args...).CombinedOutput()
	if err != nil {
		s.Fatalf("%v: %v\n%s", args, err, output)
	}
}

func (s *site) tool(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		s.Skipf("%s is not on the PATH", name)
	}
	return path
}

func (s *site) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *site) freeAddress() string {
	// Below the range of outgoing connections, one of which could take the port during a restart.
	for {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 12000+rand.IntN(18000))); err == nil {
			defer listener.Close()
			return listener.Addr().String()
		}
	}
}

// process is a program that can be killed and started again.
type process struct {
	site    *site
	program string
	args    []string
	env     []string
	ready   string // what it says once it serves

	Address, Metrics string

	cmd   *exec.Cmd
	ended chan struct{}
	mu    sync.Mutex
	lines []string
}

func (s *site) run(p *process) *process {
	s.Helper()
	p.site = s
	s.Cleanup(func() {
		if p.kill(); s.Failed() {
			lines := slices.DeleteFunc(p.output(), func(line string) bool { return strings.HasPrefix(line, `{"name"`) })
			s.Logf("%s last said:\n%s", p.program, strings.Join(lines[max(0, len(lines)-25):], "\n"))
		}
	})
	p.start()
	return p
}

func (p *process) start() {
	p.site.Helper()
	cmd, ended, ready := p.site.command(p.program, p.args...), make(chan struct{}), make(chan struct{}, 1)
	output, err := cmd.StderrPipe()
	p.site.must(err)
	cmd.Stdout, cmd.Env = cmd.Stderr, append(cmd.Env, p.env...)
	p.site.must(cmd.Start())
	p.cmd, p.ended = cmd, ended
	go func() {
		defer close(ended)
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, 64<<20); lines.Scan(); {
			p.mu.Lock()
			p.lines = append(p.lines, lines.Text())
			p.mu.Unlock()
			if strings.Contains(lines.Text(), p.ready) && len(ready) == 0 {
				ready <- struct{}{}
			}
		}
		_ = cmd.Wait()
	}()
	select {
	case <-ready:
	case <-ended:
		p.site.Fatalf("%s ended at once", p.program)
	case <-time.After(patience):
		p.site.Fatalf("%s never said %q", p.program, p.ready)
	}
}

func (p *process) output() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.lines)
}

func (p *process) said(text string) (times int) {
	for _, line := range p.output() {
		if strings.Contains(line, text) {
			times++
		}
	}
	return times
}

func (p *process) alive() bool {
	select {
	case <-p.ended:
		return false
	default:
		return p.cmd != nil
	}
}

func (p *process) signal(signal syscall.Signal) {
	if p.alive() {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal)
	}
}

func (p *process) kill() {
	if p.signal(syscall.SIGKILL); p.cmd != nil {
		<-p.ended
	}
}

// restart is a kill -9 and a start.
func (p *process) restart() {
	if !p.alive() {
		p.site.Errorf("%s had ended by itself", p.program)
	}
	p.kill()
	p.start()
}

// service is a service to run on free ports. Later flags win.
func (s *site) service(program string, args ...string) *process {
	p := &process{program: program, ready: `"msg":"listening"`, Address: s.freeAddress(), Metrics: s.freeAddress()}
	p.args = append([]string{"--listen", p.Address, "--metrics-listen", p.Metrics}, args...)
	return p
}

func (s *site) detector(args ...string) *process {
	return s.run(s.service("sparsight-detector", append([]string{"--tls", "certs/detector", "--model", "tiny.safetensors", "--threads", "1"}, args...)...))
}

func (s *site) encoder(detector string, args ...string) *process {
	return s.run(s.service("sparsight-encoder", append([]string{"--tls", "certs/device", "--detector", detector}, args...)...))
}

func (s *site) target(address, name string) client.Target {
	id, err := identity.Load(s.path("certs", name))
	s.must(err)
	return client.Target{Address: address, Identity: id}
}

func (s *site) camera(encoder string) *client.Encoder {
	camera, err := client.ConnectEncoder(s.Context(), s.target(encoder, "camera"), patience)
	s.must(err)
	s.Cleanup(func() { _ = camera.Close() })
	return camera
}

// metric reads one series from a service that has no TLS.
func (s *site) metric(p *process, series string) float64 {
	response, err := http.Get("http://" + p.Metrics + "/metrics")
	s.must(err)
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if text, ok := strings.CutPrefix(lines.Text(), series+" "); ok {
			value, err := strconv.ParseFloat(text, 64)
			s.must(err)
			return value
		}
	}
	s.Fatalf("there is no series %s", series)
	return 0
}

func (s *site) parseJSON[T any](data []byte) (value T) {
	s.Helper()
	s.must(json.Unmarshal(data, &value))
	return value
}

// noise is an image that no codec can make small.
func noise(name string, side int) *sparsightv1.EncodeRequest {
	pixels := make([]byte, side*side)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
	return &sparsightv1.EncodeRequest{
		Name: name, Image: pixels, Layout: &sparsightv1.PixelLayout{Width: uint32(side), Height: uint32(side), Format: sparsightv1.PixelFormat_PIXEL_FORMAT_GRAY},
		Sampling: &sparsightv1.Sampling{Sampler: "uniform", Rate: 1},
	}
}
