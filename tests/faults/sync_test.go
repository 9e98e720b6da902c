//go:build linux

package faults

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sparsight/sparsight/pkg/client"
	"github.com/sparsight/sparsight/pkg/identity"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

// call is a system call in a trace, from the line where it began to the one where it ended.
type call struct {
	name, file, data string
	began, ended     int
}

var traceLine = regexp.MustCompile(`^(\d+) +(?:(\w+)\(\d+<(TCP:\[[^\]]*\]|[^>]*)>(?:, (".*"))?|<\.\.\. \w+ resumed>)`)

func (s *site) traced(p *process, trace string) *process {
	p.args = append([]string{"-f", "--seccomp-bpf", "-yy", "-x", "-s", "65536", "-e", "trace=write,pwrite64,fsync,fdatasync", "-o", trace, s.command(p.program).Path}, p.args...)
	p.program = s.tool("strace")
	return s.run(p)
}

func (s *site) calls(p *process, trace string) (calls []*call) {
	p.signal(syscall.SIGTERM)
	<-p.ended
	text, err := os.ReadFile(s.path(trace))
	s.must(err)
	open := map[string]*call{}
	for number, line := range strings.Split(string(text), "\n") {
		match := traceLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		if match[2] != "" {
			data, _ := strconv.Unquote(match[4])
			open[match[1]] = &call{name: match[2], file: match[3], data: data, began: number, ended: 1 << 60}
			calls = append(calls, open[match[1]])
		}
		if c := open[match[1]]; c != nil && !strings.HasSuffix(line, "<unfinished ...>") && !strings.Contains(line, ") = -1") {
			c.ended = number
		}
	}
	return calls
}

// checkSynced checks that a frame was written to a file, and the file synced so many times, before the answer began.
func (s *site) checkSynced(calls []*call, name, folder string, syncs int, address, answer string) {
	var written *call
	var synced []*call
	for _, c := range calls {
		switch {
		case written == nil && strings.Contains(c.file, folder) && strings.Contains(c.data, name):
			written = c
		case written != nil && c.file == written.file && strings.HasSuffix(c.name, "sync") && c.began > written.ended:
			synced = append(synced, c)
		case strings.HasPrefix(c.file, "TCP:["+address) && strings.Contains(c.data, answer):
			if len(synced) < syncs || synced[syncs-1].ended > c.began {
				s.Errorf("%s was answered on line %d, before it was synced in %s", name, c.began+1, folder)
			}
			return
		}
	}
	s.Errorf("the trace has no answer for %s", name)
}

// A kill leaves the kernel's cache as it is, so only the order of system calls shows what a power cut would.
func TestEachAnswerFollowsAnFsync(t *testing.T) {
	t.Parallel()
	const frames = 40
	s := newSite(t)
	encoder := s.traced(s.service("sparsight-encoder", "--detector", s.freeAddress()), "encoder.trace")
	detector := s.traced(s.service("sparsight-detector", "--model", "tiny.safetensors"), "detector.trace")
	camera, err := client.ConnectEncoder(t.Context(), client.Target{Address: encoder.Address}, patience)
	s.must(err)
	defer camera.Close()
	seen := s.subscribe(t.Context(), client.Target{Address: detector.Address})
	conn, err := client.Target{Address: detector.Address}.Dial(identity.Detector)
	s.must(err)
	defer conn.Close()
	stream, err := sparsightv1.NewDetectorServiceClient(conn).Ingest(t.Context())
	s.must(err)
	// A first acknowledgement has the same bytes as a health check's answer.
	s.must(stream.Send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Report{}}))
	_, err = stream.Recv()
	s.must(err)
	name := func(i int) string { return fmt.Sprintf("marker-%03d", i) }
	for i := range frames {
		request := noise(name(i), 16)
		request.ReturnFrame = true
		response, err := camera.Encode(t.Context(), request)
		s.must(err)
		s.must(stream.Send(&sparsightv1.IngestRequest{Content: &sparsightv1.IngestRequest_Frame{Frame: response.GetFrame()}}))
		_, err = stream.Recv()
		s.must(err)
	}
	s.eventually("the results", func() bool { return seen.count() == frames })
	edge, ground := s.calls(encoder, "encoder.trace"), s.calls(detector, "detector.trace")
	for i := range frames {
		// bbolt syncs its pages, and then the page that commits them.
		s.checkSynced(edge, name(i), "spool.db", 2, encoder.Address, name(i))
		s.checkSynced(ground, name(i), "SPARSIGHT_QUEUE", 1, detector.Address, "\x00\x00\x00\x00\x02\x08"+string(rune(i+2)))
		s.checkSynced(ground, name(i), "SPARSIGHT_LOG", 1, detector.Address, name(i))
	}
}
