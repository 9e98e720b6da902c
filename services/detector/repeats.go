package detector

import (
	"container/list"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
)

const maxSenders = 4096

// sender is one run of one encoder.
type sender struct {
	source string
	epoch  uint64
}

type settledFrame struct {
	sequence uint64
	checksum uint32
	refusal  *sparsightv1.Refusal
}

type history struct {
	sender sender
	frames []settledFrame // oldest first
}

// repeats remembers the last wire.IngestWindow frames of each of the most recent senders.
// A frame with epoch 0, such as a file from `sparsight encode`, has no identity and is never a repeat.
type repeats struct {
	mu      sync.Mutex
	senders map[sender]*list.Element // of *history, in recent
	recent  list.List                // most recent first
}

func newRepeats() *repeats { return &repeats{senders: map[sender]*list.Element{}} }

// find says whether f was settled before, and with what refusal, if any.
// Its error is for another frame with f's identity.
func (r *repeats) find(f *sparsightv1.Frame) (repeat bool, refusal *sparsightv1.Refusal, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.findLocked(f)
}

func (r *repeats) findLocked(f *sparsightv1.Frame) (repeat bool, refusal *sparsightv1.Refusal, err error) {
	element := r.senders[sender{f.GetSource(), f.GetEpoch()}]
	if element == nil {
		return false, nil, nil
	}
	frames := element.Value.(*history).frames
	i := slices.IndexFunc(frames, func(s settledFrame) bool { return s.sequence == f.GetSequence() })
	switch {
	case i < 0:
		return false, nil, nil
	case frames[i].checksum != f.GetChecksum():
		return false, nil, status.Error(codes.AlreadyExists, "another frame has this source, epoch and sequence")
	}
	return true, frames[i].refusal, nil
}

// settle is find, and remembers f if it is new.
func (r *repeats) settle(f *sparsightv1.Frame, refusal *sparsightv1.Refusal) (repeat bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if repeat, _, err := r.findLocked(f); repeat || err != nil || f.GetEpoch() == 0 {
		return repeat, err
	}
	from := sender{f.GetSource(), f.GetEpoch()}
	element := r.senders[from]
	if element == nil {
		if r.recent.Len() == maxSenders {
			delete(r.senders, r.recent.Remove(r.recent.Back()).(*history).sender)
		}
		element = r.recent.PushFront(&history{sender: from})
		r.senders[from] = element
	}
	r.recent.MoveToFront(element)
	h := element.Value.(*history)
	if len(h.frames) == wire.IngestWindow {
		h.frames = slices.Delete(h.frames, 0, 1)
	}
	h.frames = append(h.frames, settledFrame{f.GetSequence(), f.GetChecksum(), refusal})
	return false, nil
}
