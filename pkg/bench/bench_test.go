package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/model"
	"github.com/sparsight/sparsight/pkg/profile"
	"github.com/sparsight/sparsight/pkg/report"
	"github.com/sparsight/sparsight/pkg/sampler"
)

const (
	peersDir       = "../../tests/peers"
	workerArgument = "serve"
)

// The test binary is its own worker.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != workerArgument {
		os.Exit(m.Run())
	}
	if err := Serve(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func smallOptions(t *testing.T, tasks ...string) Options {
	t.Helper()
	sensing := profile.Default()
	small := model.Compact(sensing.Projection)
	small.StemWidth, small.NeckWidth, small.Stages = 16, 16, []model.Stage{{Width: 16, Blocks: 1}, {Width: 16}}
	m, err := model.New(small, []string{"a", "b"}, sensing, 1)
	check(t, err)
	m.Sampler = sampler.NewLearned(1)
	self, err := os.Executable()
	check(t, err)
	var onCPU device.Choice
	check(t, onCPU.UnmarshalText([]byte(device.CPU)))
	return Options{Model: m, Device: onCPU, Side: 256, Threads: 1, Tasks: tasks, Rounds: 1, Worker: []string{self, workerArgument}, Progress: io.Discard}
}

func TestRunWithoutPeers(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	o := smallOptions(t, Detect, Encode, Train)
	o.Rounds = 2
	// A worker's peak must not count this.
	const parentMB = 150
	held := slices.Repeat([]byte{1}, parentMB*1e6)
	r, err := Run(t.Context(), o)
	check(t, err)
	runtime.KeepAlive(held)

	var tasks []string
	for _, row := range r.Results {
		if tasks = append(tasks, row.Task); row.Passes != o.Rounds || !(row.Lower > 0) || len(row.Speedups) != 0 {
			t.Errorf("%+v", row)
		}
	}
	if want := []string{Detect, Detect, Encode, Encode, Train, Train}; !slices.Equal(tasks, want) {
		t.Fatalf("rows for %v, want %v", tasks, want)
	}
	detected, capped, step, part := r.Results[1], r.Results[3], r.Results[4], r.Results[5]
	if read, written := r.Results[0].Bytes, r.Results[2].Bytes; read != written || written == capped.Bytes {
		t.Errorf("at the defaults, the detector read %d bytes and the encoder wrote %d", read, written)
	}
	if detected.Bytes != capped.Bytes || capped.Bytes == 0 || float64(8*capped.Bytes) > entropyBPP*256*256 {
		t.Errorf("the detector read %d bytes and the encoder wrote %d", detected.Bytes, capped.Bytes)
	}
	if part.Median >= step.Median {
		t.Errorf("a part of a step took %v ms, and the whole %v", part.Median, step.Median)
	}
	if runtime.GOOS == "linux" && !(capped.PeakMB > 1 && capped.PeakMB < parentMB) {
		t.Errorf("the encoder's peak is %v MB", capped.PeakMB)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestRunWithPeers(t *testing.T) {
	o := smallOptions(t, Encode, Train)
	o.Peers, o.Python = t.TempDir(), pythonWith(t, "torch", "simplejpeg", "PIL")
	check(t, os.CopyFS(o.Peers, os.DirFS(peersDir)))
	// Exporting YOLO26n is too slow for a test, so another peer takes its place.
	standIn := "from bench_jpeg import serve, start\nserve(start)\n"
	check(t, os.WriteFile(filepath.Join(o.Peers, "bench_yolo.py"), []byte(standIn), 0o600))
	r, err := Run(t.Context(), o)
	check(t, err)
	if len(r.Results) != 8 {
		t.Fatalf("%+v", r.Results)
	}
	for _, row := range r.Results {
		if ours := strings.HasPrefix(row.Name, "Sparsight"); ours != (len(row.Speedups) > 0) || ours != (row.Note == "") {
			t.Errorf("%+v", row)
		}
	}
	if ours, theirs := r.Results[0].Bytes, r.Results[3].Bytes; 4*theirs < 3*ours || 3*theirs > 4*ours {
		t.Errorf("OpenJPEG wrote %d bytes for our %d", theirs, ours)
	}
}

func TestRefusals(t *testing.T) {
	text := filepath.Join(t.TempDir(), "notes.jpg")
	check(t, os.WriteFile(text, []byte("not a picture"), 0o600))
	for want, spoil := range map[string]func(*Options){
		"rounds must":                 func(o *Options) { o.Rounds = 0 },
		"threads must":                func(o *Options) { o.Threads = runtime.NumCPU() + 1 },
		"not the folder of the peers": func(o *Options) { o.Peers = t.TempDir() },
		"no-such-python":              func(o *Options) { o.Peers, o.Python = peersDir, "no-such-python" },
		"notes.jpg":                   func(o *Options) { o.Images = []string{text} },
		"no answer from":              func(o *Options) { o.Worker[1] = "-test.run=^$" },
	} {
		o := smallOptions(t, Encode)
		spoil(&o)
		if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(text []byte) (int, error) {
	cancel()
	return len(text), nil
}

func TestInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := smallOptions(t, Encode)
	o.Rounds, o.Progress = 1000, cancelOnWrite(cancel)
	if _, err := Run(ctx, o); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

// The peer replays one pass's batches, which is fair only while every pass has their shapes.
func TestEveryTrainingPassDoesTheSameWork(t *testing.T) {
	o := smallOptions(t, Train)
	in, err := writeInputs(t.Context(), t.TempDir(), o)
	check(t, err)
	batches, err := recordBatches(t.Context(), in, 1, 3*stepsInPass)
	check(t, err)
	if got, want := batches.Tensors["0"].Shape, o.Model.InputShape(batchCrops, 256, 256); !slices.Equal(got, want[:]) {
		t.Errorf("the first batch is %v, want %v", got, want)
	}
	for step := range 3 * stepsInPass {
		if got, want := batches.Tensors[fmt.Sprint(step)].Shape, batches.Tensors[fmt.Sprint(step%stepsInPass)].Shape; !slices.Equal(got, want) {
			t.Errorf("step %d is %v, want %v", step, got, want)
		}
	}
}

func TestReport(t *testing.T) {
	timed := func(c contender, milliseconds ...float64) *worker {
		w := &worker{contender: c}
		for _, ms := range milliseconds {
			w.passes = append(w.passes, pass{Seconds: ms / 1000})
		}
		return w
	}
	r := Report{Results: results([]*worker{
		timed(contender{task: Detect, name: "quick"}, 900, 10, 30, 20),
		timed(contender{task: Detect, name: "other", script: "a"}, 1),
		timed(contender{task: Detect, name: "peer", script: "a", reference: "P"}, 50),
		timed(contender{task: Encode, name: "slow"}, 12),
		timed(contender{task: Encode, name: "codec", script: "b", reference: "C"}, 4),
		timed(contender{task: Encode, name: "net", script: "c", reference: "N"}, 18),
		timed(contender{task: Encode, name: "wide", settings: settings{Threads: 2}}, 6),
		{contender: contender{task: Detect, name: "card"}, greeting: greeting{GPU: "G"}, passes: []pass{{Seconds: 0.002}}},
	})}
	var table, line strings.Builder
	check(t, r.Write(&table, report.Table))
	want := "detect quick 0 25.00 17.50–247.50 - - 2.00× faster than P " +
		"detect other 0 1.00 1.00–1.00 - - - " +
		"detect peer 0 50.00 50.00–50.00 - - - " +
		"encode slow 0 12.00 12.00–12.00 - - 3.00× slower than C; 1.50× faster than N " +
		"encode codec 0 4.00 4.00–4.00 - - - " +
		"encode net 0 18.00 18.00–18.00 - - - " +
		"encode wide 2 6.00 6.00–6.00 - - - " +
		"detect card 0 2.00 2.00–2.00 - - on G"
	if !strings.HasSuffix(strings.Join(strings.Fields(table.String()), " "), want) {
		t.Error(table.String())
	}
	r.Load = 3
	check(t, r.Write(&table, report.Table))
	if !strings.Contains(table.String(), "busy (load 3.0)") {
		t.Error(table.String())
	}
	check(t, r.Write(&line, report.JSON))
	var back Report
	check(t, json.Unmarshal([]byte(line.String()), &back))
	if !reflect.DeepEqual(back.Results, r.Results) {
		t.Error(line.String())
	}
}
