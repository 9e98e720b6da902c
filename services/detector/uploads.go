package detector

import (
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sparsight/sparsight/pkg/wire"
	sparsightv1 "github.com/sparsight/sparsight/proto/sparsight/v1"
	"github.com/sparsight/sparsight/services/detector/store"
)

const (
	maxUploadBytes      = 512 << 20
	maxUploads          = 8192
	maxUploadsPerSender = 4
	// Frames over smallFrameBytes leave an eighth of the room to the others.
	smallFrameBytes = 1 << 20
)

var errNoUploadRoom = errors.New("too many bytes of unfinished frames are in hand")

// uploads holds the frames that have come in part, across a sender's streams. It is only memory:
// the sender keeps a frame until all of it is synced.
type uploads struct {
	maxBytes int

	mu  sync.Mutex
	all []*upload // oldest first
}

type upload struct {
	sender store.Sender
	digest uint64
	size   int
	data   []byte
	// abandoned is whether its stream has ended. Others may then take its room.
	abandoned bool
}

func newUploads(maxBytes int) *uploads { return &uploads{maxBytes: maxBytes} }

// add takes a part, and returns the frame once it is whole. After errNoUploadRoom, try again.
func (u *uploads) add(sender store.Sender, part *sparsightv1.Part) (whole []byte, err error) {
	size, offset := int(part.GetSizeBytes()), int(part.GetOffset())
	if size > wire.MaxPayloadBytes || len(part.GetData()) == 0 || offset+len(part.GetData()) > size {
		return nil, status.Errorf(codes.InvalidArgument, "a part must hold data, and lie within a frame of at most %d bytes", wire.MaxPayloadBytes)
	}
	if len(part.GetData()) == size {
		whole = part.GetData()
	} else if whole, err = u.extend(sender, part); whole == nil {
		return nil, err
	}
	if wire.Digest(whole) != part.GetDigest() {
		return nil, status.Error(codes.Aborted, "the parts do not add up to their digest")
	}
	return whole, nil
}

func (u *uploads) extend(sender store.Sender, part *sparsightv1.Part) ([]byte, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	same := func(up *upload) bool { return up.sender == sender && up.digest == part.GetDigest() }
	if part.GetOffset() == 0 {
		u.all = slices.DeleteFunc(u.all, same)
		if !u.makeRoom(sender, int(part.GetSizeBytes())) {
			return nil, errNoUploadRoom
		}
		u.all = append(u.all, &upload{sender: sender, digest: part.GetDigest(), size: int(part.GetSizeBytes())})
	}
	i := slices.IndexFunc(u.all, same)
	if i < 0 || len(u.all[i].data) != int(part.GetOffset()) || u.all[i].size != int(part.GetSizeBytes()) {
		return nil, status.Errorf(codes.Aborted, "the detector does not hold the %d bytes before this part", part.GetOffset())
	}
	up := u.all[i]
	if up.data, up.abandoned = append(up.data, part.GetData()...), false; len(up.data) < up.size {
		return nil, nil
	}
	u.all = slices.Delete(u.all, i, i+1)
	return up.data, nil
}

// makeRoom drops abandoned uploads until one of this size fits. One source may have a quarter of the room.
func (u *uploads) makeRoom(sender store.Sender, size int) bool {
	room := u.maxBytes
	if size > smallFrameBytes {
		room -= room / 8
	}
	for {
		var bytes, sourceBytes, senderCount int
		for _, up := range u.all {
			bytes += up.size
			if up.sender.Source == sender.Source {
				sourceBytes += up.size
			}
			if up.sender == sender {
				senderCount++
			}
		}
		var drop func(*upload) bool
		switch {
		case senderCount >= maxUploadsPerSender:
			drop = func(up *upload) bool { return up.sender == sender }
		case sourceBytes+size > u.maxBytes/4:
			drop = func(up *upload) bool { return up.sender.Source == sender.Source && up.abandoned }
		case bytes+size > room || len(u.all) >= maxUploads:
			drop = func(up *upload) bool { return up.abandoned }
		default:
			return true
		}
		i := slices.IndexFunc(u.all, drop)
		if i < 0 {
			// A sender's other frame cannot finish while this one waits, so it must give way.
			i = slices.IndexFunc(u.all, func(up *upload) bool { return up.sender == sender })
		}
		if i < 0 {
			return false
		}
		u.all = slices.Delete(u.all, i, i+1)
	}
}

// unfinished says where each of a sender's frames has got to.
func (u *uploads) unfinished(sender store.Sender) (parts []*sparsightv1.Part) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, up := range u.all {
		if up.sender == sender {
			parts = append(parts, &sparsightv1.Part{Digest: up.digest, SizeBytes: uint32(up.size), Offset: uint32(len(up.data))})
		}
	}
	return parts
}

func (u *uploads) abandon(sender store.Sender) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, up := range u.all {
		if up.sender == sender {
			up.abandoned = true
		}
	}
}
