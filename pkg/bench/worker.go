package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

// spec is the first thing that a worker reads.
type spec struct {
	settings
	inputs
}

// request is what a worker reads after its spec.
type request string

const (
	// requestPass asks for the operation on each input in turn, and is answered with a pass.
	requestPass request = "pass"
	// requestRest is answered once the worker's threads are idle.
	requestRest request = "rest"
)

// greeting answers a spec.
type greeting struct {
	// Note names a peer's versions and settings, and what it is spared.
	Note string `json:"note,omitempty"`
	// GPU names our worker's device, unless that is the CPU.
	GPU string `json:"gpu,omitempty"`
}

// pass holds means over the inputs.
type pass struct {
	Seconds     float64 `json:"seconds"`
	PartSeconds float64 `json:"part_seconds,omitempty"`
	Bytes       float64 `json:"bytes,omitempty"`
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

func startWorker(ctx context.Context, c contender, command []string, in inputs, stderr io.Writer) (*worker, error) {
	w := &worker{contender: c, ctx: ctx, process: exec.CommandContext(ctx, command[0], command[1:]...)}
	threads := strconv.Itoa(c.settings.Threads)
	// This also holds Go's collector, and libraries that size their pools on loading, to the contender's cores.
	w.process.Env = append(os.Environ(), "GOMAXPROCS="+threads, "OMP_NUM_THREADS="+threads)
	if c.script != "" {
		// glibc would hand large arrays back to the kernel after each use, and charge the peer for the page faults.
		w.process.Env = append(w.process.Env, "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4000000000")
	}
	w.process.Stderr = stderr
	var err error
	if w.requests, err = w.process.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := w.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.answers = json.NewDecoder(answers)
	if err := w.process.Start(); err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	w.greeting, err = ask[greeting](w, spec{c.settings, in})
	if err != nil && c.script != "" {
		err = fmt.Errorf("%w (the peers need the packages in requirements-bench.txt)", err)
	}
	return w, err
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

// takeTurn drops its first pass, which refills the caches and wakes the threads.
func (w *worker) takeTurn(length time.Duration) error {
	if _, err := ask[pass](w, requestPass); err != nil {
		return err
	}
	for start, more := time.Now(), true; more; more = time.Since(start) < length {
		timed, err := ask[pass](w, requestPass)
		if err != nil {
			return err
		}
		w.passes = append(w.passes, timed)
	}
	w.peakBytes = peakBytes(w.process.Process.Pid)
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
	_ = w.process.Process.Kill()
	_ = w.process.Wait()
}
