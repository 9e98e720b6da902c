package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sparsight/sparsight/pkg/engine/cuda/nvidia"
)

// spec is the first thing that a worker reads.
type spec struct {
	settings
	inputs
}

// request is what a worker reads after its spec.
type request string

const (
	// requestWarm asks for the operation on one input, to refill the caches and wake the threads.
	requestWarm request = "warm"
	// requestPass asks for the operation on each input in turn, and is answered with a pass.
	requestPass request = "pass"
	// requestRest is answered once the worker's threads are idle.
	requestRest request = "rest"
)

// greeting answers a spec, once the worker has been through all its inputs.
type greeting struct {
	// Note names a contender's versions and settings, and what it is spared.
	Note string `json:"note,omitempty"`
	// GPU names the worker's device, unless that is the CPU.
	GPU string `json:"gpu,omitempty"`
	// Difference is the most by which a peer's outputs differ from ours, if it runs our graph.
	Difference *float64 `json:"difference,omitempty"`
}

// pass holds means over the inputs.
type pass struct {
	Seconds     float64 `json:"seconds"`
	PartSeconds float64 `json:"part_seconds,omitempty"`
	Bytes       float64 `json:"bytes,omitempty"`
	Objects     float64 `json:"objects,omitempty"`
}

// worker is a contender's process, seen from outside.
type worker struct {
	contender
	greeting
	passes    []pass
	peakBytes uint64

	ctx      context.Context
	process  *exec.Cmd
	requests io.Writer
	answers  *json.Decoder
}

func newWorker(ctx context.Context, c contender, command []string, stderr io.Writer) *worker {
	w := &worker{contender: c, ctx: ctx, process: exec.CommandContext(ctx, command[0], command[1:]...)}
	w.process.Stderr = stderr
	return w
}

func (w *worker) start(s spec) (err error) {
	// The user's settings must not change the commands that are timed.
	w.process.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "SPARSIGHT_") && !strings.HasPrefix(v, nvidia.LibrariesVariable+"=")
	})
	// This also holds Go's collector, and libraries that size their pools on loading, to the contender's cores.
	threads := strconv.Itoa(s.Threads)
	w.process.Env = append(w.process.Env, "GOMAXPROCS="+threads, "OMP_NUM_THREADS="+threads)
	if w.script != "" {
		w.process.Env = append(w.process.Env,
			// glibc would hand large arrays back to the kernel after each use, and charge the peer for the page faults.
			"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4000000000",
			// Both runtimes would otherwise report to their makers.
			"ORT_DISABLE_TELEMETRY=1", "OPENVINO_TELEMETRY_OPTOUT=1")
	}
	if w.requests, err = w.process.StdinPipe(); err != nil {
		return err
	}
	answers, err := w.process.StdoutPipe()
	if err != nil {
		return err
	}
	w.answers = json.NewDecoder(answers)
	if err := w.process.Start(); err != nil {
		return fmt.Errorf("%s: %w", w.name, err)
	}
	w.greeting, err = ask[greeting](w, s)
	if err != nil && w.script != "" {
		err = fmt.Errorf("%w (the peers need the packages in requirements-bench.txt)", err)
	}
	return err
}

// ask stops the worker if it does not answer.
func ask[Answer greeting | pass | struct{}, Question spec | request](w *worker, question Question) (answer Answer, err error) {
	if err = json.NewEncoder(w.requests).Encode(question); err == nil {
		err = w.answers.Decode(&answer)
	}
	if err == nil {
		return answer, nil
	}
	w.stop()
	if err := w.ctx.Err(); err != nil {
		return answer, err
	}
	return answer, fmt.Errorf("%s: no answer from %s: %w", w.name, w.process, err)
}

// takeTurn of no length is one pass, without warming.
func (w *worker) takeTurn(length time.Duration) error {
	if length > 0 {
		if _, err := ask[struct{}](w, requestWarm); err != nil {
			return err
		}
	}
	for start, more := time.Now(), true; more; more = time.Since(start) < length {
		timed, err := ask[pass](w, requestPass)
		if err != nil {
			return err
		}
		w.passes = append(w.passes, timed)
	}
	if w.Via != viaCLI { // whose work is done by other processes
		w.peakBytes = peakBytes(w.process.Process.Pid)
	}
	_, err := ask[struct{}](w, requestRest)
	return err
}

// peakBytes is the most memory that a process has had resident, or zero where there is no /proc.
// Unlike rusage's figure, it leaves out what the parent held when it forked.
func peakBytes(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, err := process.NewStatus()
	if err != nil {
		return 0
	}
	return status.VmHWM
}

// stop may be called twice. A worker has nothing to save.
func (w *worker) stop() {
	if w.process.Process != nil {
		_ = w.process.Process.Kill()
		_ = w.process.Wait()
	}
}
