package bench

import "slices"

// The tasks that can be timed.
const (
	Detect = "detect"
	Encode = "encode"
	Train  = "train"
)

// headlineBPP is the budget that the project states its accuracy at.
const headlineBPP = 0.2

// contender is one way of doing a task. Each runs in a process of its own.
type contender struct {
	task, name string
	// part names a share of the work that the worker times too.
	part string
	// script is a peer's file in Options.Peers. Without one, the worker is this program.
	script string
	// reference marks the peer that the task's ratios are taken against.
	reference bool
	settings  settings
}

// settings are what tells one contender's worker from another's.
type settings struct {
	Operation    string  `json:"operation"`
	Threads      int     `json:"threads"`
	BitsPerPixel float64 `json:"bits_per_pixel,omitempty"`
}

// contenders lists everything that can be timed, in the order of the report.
func contenders(threads int) []contender {
	all := []contender{
		{task: Detect, name: "Sparsight, .sps to boxes", settings: settings{Operation: Detect, Threads: threads}},
		{task: Detect, name: "YOLO26n, network alone", script: "bench_yolo.py", reference: true, settings: settings{Operation: "network", Threads: threads}},
		{task: Detect, name: "YOLO26n, JPEG to boxes", script: "bench_yolo.py", settings: settings{Operation: "jpeg", Threads: threads}},
	}
	for _, threads := range slices.Compact([]int{1, threads}) {
		all = append(all,
			contender{task: Encode, name: "Sparsight, pixels to .sps", settings: settings{Operation: Encode, Threads: threads}},
			contender{task: Encode, name: "Sparsight, at 0.2 bpp", settings: settings{Operation: Encode, Threads: threads, BitsPerPixel: headlineBPP}},
		)
	}
	return append(all,
		contender{task: Encode, name: "libjpeg-turbo, quality 75", script: "bench_jpeg.py", reference: true, settings: settings{Threads: 1}},
		contender{task: Train, name: "Sparsight, whole step", part: "Sparsight, without making crops", settings: settings{Operation: Train, Threads: threads}},
		contender{task: Train, name: "PyTorch, float32", script: "bench_torch.py", reference: true, settings: settings{Threads: threads}},
	)
}
