package detector

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

const (
	maxStreamsPerCertificate = 8
	// maxOpenPerCertificate counts silent streams too. It leaves room to replace each stream that only seems open.
	maxOpenPerCertificate = 2 * maxStreamsPerCertificate
	// maxDevices bounds the source label. Each stream can have one, so a connected device is always shown.
	maxDevices = maxIngestStreams
	// deviceMemory is how long a device that has gone is still exported.
	deviceMemory = 7 * 24 * time.Hour
)

// fleet knows each sender's stream, and exports what devices report. It is a prometheus.Collector.
type fleet struct {
	mu      sync.Mutex
	streams map[store.Sender]*link
	devices map[string]*deviceState
	opened  map[string]int // by certificate name
}

type link struct {
	end   context.CancelCauseFunc
	ended chan struct{}
}

type deviceState struct {
	streams int
	version string
	report  *sparsightv1.DeviceReport
	heard   time.Time
	expires time.Time // zero without a certificate
}

func newFleet() *fleet {
	return &fleet{streams: map[store.Sender]*link{}, devices: map[string]*deviceState{}, opened: map[string]int{}}
}

// open counts a stream against its certificate's name, before anything is read from it.
func (f *fleet) open(name string) (closed func(), err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.opened[name] >= maxOpenPerCertificate {
		return nil, status.Errorf(codes.ResourceExhausted, "%q already has %d streams open", name, f.opened[name])
	}
	f.opened[name]++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.opened[name]--; f.opened[name] == 0 {
			delete(f.opened, name)
		}
	}, nil
}

// join makes this the sender's one stream. After an outage its last one may still seem open, and is ended first.
func (f *fleet) join(sender store.Sender, version string, expires time.Time, end context.CancelCauseFunc) (leave func(), err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for old := f.streams[sender]; old != nil; old = f.streams[sender] {
		f.mu.Unlock()
		old.end(status.Error(codes.Aborted, "a newer stream has the same source and spool"))
		<-old.ended
		f.mu.Lock()
	}
	device := f.devices[sender.Source]
	if device == nil {
		f.forget()
		device = &deviceState{}
		f.devices[sender.Source] = device
	}
	if !expires.IsZero() && device.streams >= maxStreamsPerCertificate {
		return nil, status.Errorf(codes.ResourceExhausted, "%q already has %d streams", sender.Source, device.streams)
	}
	own := &link{end, make(chan struct{})}
	f.streams[sender] = own
	device.streams++
	device.version, device.expires, device.heard = cmp.Or(fmt.Sprintf("%.64s", version), "unknown"), expires, time.Now()
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		device.streams--
		delete(f.streams, sender)
		close(own.ended)
	}, nil
}

// forget drops the devices that are long gone and, if there is no room for another, the one gone longest.
func (f *fleet) forget() {
	var oldest *deviceState
	var oldestName string
	for name, device := range f.devices {
		if device.streams == 0 && time.Since(device.heard) > deviceMemory {
			delete(f.devices, name)
		} else if device.streams == 0 && (oldest == nil || device.heard.Before(oldest.heard)) {
			oldest, oldestName = device, name
		}
	}
	if len(f.devices) >= maxDevices {
		delete(f.devices, oldestName)
	}
}

func (f *fleet) note(source string, report *sparsightv1.DeviceReport) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.devices[source].report, f.devices[source].heard = report, time.Now()
}

// Describe says nothing, which makes the collector an unchecked one.
func (f *fleet) Describe(chan<- *prometheus.Desc) {}

func (f *fleet) Collect(out chan<- prometheus.Metric) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for source, device := range f.devices {
		if device.streams == 0 && time.Since(device.heard) > deviceMemory {
			continue
		}
		emit := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("sparsight_device_"+name, help, []string{"source"}, labels), kind, value, source)
		}
		gauge := func(name, help string, value float64) { emit(prometheus.GaugeValue, name, help, value, nil) }
		emit(prometheus.GaugeValue, "info", "The version of the device's encoder.", 1, prometheus.Labels{"version": device.version})
		gauge("connected", "1 while the device has a stream to this detector.", float64(min(device.streams, 1)))
		gauge("report_timestamp_seconds", "When the device last reported.", float64(device.heard.Unix()))
		if !device.expires.IsZero() {
			gauge("certificate_expiry_timestamp_seconds", "When the certificate of the device's latest stream expires.", float64(device.expires.Unix()))
		}
		if r := device.report; r != nil {
			gauge("spool_frames", "Frames in the device's spool.", float64(r.GetSpoolFrames()))
			gauge("spool_bytes", "Bytes in the device's spool.", float64(r.GetSpoolBytes()))
			gauge("spool_fill_ratio", "How full the device's spool is.", float64(r.GetSpoolFill()))
			gauge("spool_oldest_frame_age_seconds", "How long the oldest frame had waited on the device.", float64(r.GetOldestFrameSeconds()))
			gauge("set_aside_frames", "Refused and damaged frames that the device keeps.", float64(r.GetSetAsideFrames()))
			emit(prometheus.CounterValue, "full_refusals_total", "Images that the device refused for want of room.", float64(r.GetFullRefusals()), nil)
		}
	}
}
