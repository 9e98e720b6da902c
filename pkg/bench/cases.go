package bench

import (
	"slices"

	"github.com/sparsight/sparsight/pkg/device"
	"github.com/sparsight/sparsight/pkg/frame"
	"github.com/sparsight/sparsight/pkg/sampling"
)

// The tasks that can be timed.
const (
	Detect = "detect"
	Encode = "encode"
	Train  = "train"
)

// entropyBPP is the ceiling that the entropy sampler is timed at.
const entropyBPP = 0.2

// contender is one way of doing a task. Each runs in a process of its own.
type contender struct {
	task, name string
	// part names a share of the work that the worker times too.
	part string
	// script is a peer's file in Options.Peers. Without one, the worker is this program.
	script string
	// reference is the short name of a peer that our rows with its task and threads are compared with.
	reference string
	settings  settings
}

// settings are what tells one contender's worker from another's.
type settings struct {
	Operation string `json:"operation"`
	Threads   int    `json:"threads"`
	// Entropy takes the entropy sampler at entropyBPP, in place of the defaults.
	Entropy bool   `json:"entropy,omitempty"`
	Device  string `json:"device,omitempty"`
}

func (s settings) options() frame.Options {
	if s.Entropy {
		return frame.Options{Sampler: sampling.Entropy.String(), BitsPerPixel: entropyBPP, Threads: s.Threads}
	}
	return frame.Options{Threads: s.Threads}
}

func (s settings) openDevice() (device.Device, error) {
	var choice device.Choice
	if err := choice.UnmarshalText([]byte(s.Device)); err != nil {
		return device.Device{}, err
	}
	return choice.Open(device.Options{Threads: s.Threads, Training: s.Operation == Train})
}

// contenders lists everything that can be timed, in the order of the report.
func contenders(threads int, on device.Choice) []contender {
	all := []contender{
		{task: Detect, name: "Sparsight, .sps to boxes", settings: settings{Operation: Detect, Threads: threads, Device: on.String()}},
		{task: Detect, name: "Sparsight, entropy at 0.2 bpp", settings: settings{Operation: Detect, Threads: threads, Device: on.String(), Entropy: true}},
		{task: Detect, name: "YOLO26n, network alone", script: "bench_yolo.py", reference: "YOLO26n's network", settings: settings{Operation: "network", Threads: threads}},
		{task: Detect, name: "YOLO26n, JPEG to boxes", script: "bench_yolo.py", settings: settings{Operation: "jpeg", Threads: threads}},
	}
	for _, threads := range slices.Compact([]int{1, threads}) {
		all = append(all,
			contender{task: Encode, name: "Sparsight, pixels to .sps", settings: settings{Operation: Encode, Threads: threads}},
			contender{task: Encode, name: "Sparsight, entropy at 0.2 bpp", settings: settings{Operation: Encode, Threads: threads, Entropy: true}},
		)
	}
	return append(all,
		contender{task: Encode, name: "libjpeg-turbo, quality 75", script: "bench_jpeg.py", reference: "libjpeg-turbo", settings: settings{Threads: 1}},
		contender{task: Encode, name: "OpenJPEG, at our default's size", script: "bench_openjpeg.py", reference: "OpenJPEG", settings: settings{Threads: 1}},
		// Detecting on board is the other way to send few bytes.
		contender{task: Encode, name: "YOLO26n, network alone", script: "bench_yolo.py", reference: "YOLO26n", settings: settings{Operation: "network", Threads: 1}},
		contender{task: Train, name: "Sparsight, whole step", part: "Sparsight, without making crops", settings: settings{Operation: Train, Threads: threads, Device: on.String()}},
		contender{task: Train, name: "PyTorch, float32", script: "bench_torch.py", reference: "PyTorch", settings: settings{Threads: threads}},
	)
}
