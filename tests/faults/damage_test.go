//go:build linux

package faults

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestADamagedSpoolRecordIsReportedAndCostsNoOtherFrame(t *testing.T) {
	t.Parallel()
	const frames, victim = 20, 7
	s := newSite(t)
	detector := s.detector()
	l := s.newLink(0, 0, detector.Address)
	l.severed.Store(true)
	encoder := s.encoder(l.Address, "--data-dir", "edge")
	camera, seen := s.camera(encoder.Address), s.subscribe(t.Context(), s.target(detector.Address, "subscriber"))
	name := func(sequence int) string { return fmt.Sprintf("marker-%03d", sequence) }
	for i := range frames {
		_, err := camera.Encode(t.Context(), noise(name(i+1), 16))
		s.must(err)
	}
	encoder.kill()
	spool, err := os.ReadFile(s.path("edge", "spool.db"))
	s.must(err)
	s.must(os.WriteFile(s.path("edge", "spool.db"), bytes.ReplaceAll(spool, []byte(name(victim)), []byte("bit-rotted")), 0o600))
	encoder.start()
	l.severed.Store(false)
	s.eventually("the other frames", func() bool { return seen.count() == frames-1 })
	seen.mu.Lock()
	defer seen.mu.Unlock()
	told := strings.Join(strings.Fields(strings.Join(seen.others, "")), "")
	if len(seen.others) != 1 || !strings.Contains(told, fmt.Sprintf("sequence:%d}", victim)) || !strings.Contains(told, "code:15") || seen.results[name(victim)] > 0 {
		t.Errorf("frame %d was damaged, and the subscriber was told %q", victim, seen.others)
	}
}
