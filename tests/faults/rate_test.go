//go:build linux

package faults

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// lap is one pass over the images: how long it took, and each program's CPU time.
type lap struct {
	took time.Duration
	cpu  []time.Duration
}

func (p *process) cpuTime() time.Duration {
	if p.alive() {
		return time.Duration(p.site.metric(p, "process_cpu_seconds_total") * float64(time.Second))
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// finished runs the CLI to its end.
func (s *site) finished(args ...string) *process {
	p := &process{site: s, program: "sparsight", cmd: s.command("sparsight", args...), ended: make(chan struct{})}
	if output, err := p.cmd.CombinedOutput(); err != nil {
		s.Fatalf("%s: %v\n%s", args[0], err, output)
	}
	close(p.ended)
	return p
}

// Both sides read the same files and print the same results, on the same cores. There are enough files that
// the time to load the model, which only detect pays in each lap, is small.
func TestTheServicesKeepUpWithDetect(t *testing.T) {
	measuring(t)
	const laps = 3
	s := newSite(t)
	images, err := filepath.Glob(s.data("nwpu-vhr10", "*", "*.jpg"))
	s.must(err)
	frames := len(images)
	detector := s.run(s.service("sparsight-detector"))
	encoder := s.run(s.service("sparsight-encoder", "--detector", detector.Address))
	var local, served []lap
	for range laps {
		began := time.Now()
		detect := s.finished(append([]string{"detect", "--format", "json"}, images...)...)
		local = append(local, lap{time.Since(began), []time.Duration{detect.cpuTime()}})

		watch := s.run(&process{program: "sparsight", ready: "watching", args: []string{"watch", "--detector", detector.Address, "--format", "json", "--count", fmt.Sprint(frames)}})
		encoderBefore, detectorBefore := encoder.cpuTime(), detector.cpuTime()
		began = time.Now()
		send := s.finished(append([]string{"send", "--encoder", encoder.Address}, images...)...)
		<-watch.ended
		served = append(served, lap{time.Since(began), []time.Duration{send.cpuTime(), encoder.cpuTime() - encoderBefore, detector.cpuTime() - detectorBefore, watch.cpuTime()}})
		if watch.said(`{"name"`) != frames {
			t.Fatal(strings.Join(watch.output(), "\n"))
		}
	}
	medianRate := func(laps []lap, programs ...string) float64 {
		var rates []float64
		for _, l := range laps {
			rates = append(rates, float64(frames)/l.took.Seconds())
			var costs []string
			for i, program := range programs {
				costs = append(costs, fmt.Sprintf("%s %.2f", program, 1000*l.cpu[i].Seconds()/float64(frames)))
			}
			t.Logf("%.1f frames/s; CPU ms a frame: %s", rates[len(rates)-1], strings.Join(costs, ", "))
		}
		return slices.Sorted(slices.Values(rates))[len(rates)/2]
	}
	alone, through := medianRate(local, "detect"), medianRate(served, "send", "encoder", "detector", "watch")
	t.Logf("%d images, median of %d laps: detect %.1f frames/s, the services %.1f, which is %.1f%%; the encoder's resident memory is %.0f MB",
		frames, laps, alone, through, 100*through/alone, s.metric(encoder, "process_resident_memory_bytes")/1e6)
	if through < 0.85*alone {
		t.Error("the services must keep 85% of the rate")
	}
}
