package spool

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"iter"
	"time"

	"github.com/sparsight/sparsight/pkg/wire"
)

// magic starts every record, and ends with the format's version.
const magic = "SPSPOOL1"

// Kind says what an entry holds.
type Kind uint8

// The kinds.
const (
	Frame Kind = iota
	UrgentFrame
	// Loss stands in for a frame that was damaged. Its data is the reason, as text.
	Loss
)

// Entry describes a record. As the record's header, it is stored big-endian.
type Entry struct {
	// ID gives the order in which entries came.
	ID              uint64
	Epoch, Sequence uint64
	Digest          uint64
	AddedUnixMilli  int64
	Size            uint32
	Kind            Kind
}

const (
	headerBytes   = len(magic) + 5*8 + 4 + 1
	checksumBytes = 4
	keyBytes      = 3 * 8
)

func newEntry(id, epoch, sequence uint64, kind Kind, data []byte) Entry {
	return Entry{id, epoch, sequence, wire.Digest(data), time.Now().UnixMilli(), uint32(len(data)), kind}
}

// key repeats the frame's identity, so that a ruined record can still be named.
func (e Entry) key() []byte {
	key, _ := binary.Append(nil, binary.BigEndian, []uint64{e.ID, e.Epoch, e.Sequence})
	return key
}

func entryOfKey(key []byte) Entry {
	return Entry{ID: binary.BigEndian.Uint64(key), Epoch: binary.BigEndian.Uint64(key[8:]), Sequence: binary.BigEndian.Uint64(key[16:])}
}

func (e Entry) record(data []byte) []byte {
	record, _ := binary.Append(append(make([]byte, 0, headerBytes+len(data)+checksumBytes), magic...), binary.BigEndian, e)
	return seal(append(record, data...))
}

// parseRecord reads the record at the start of stored. The data is part of stored.
func parseRecord(stored []byte) (entry Entry, data []byte, ok bool) {
	if !bytes.HasPrefix(stored, []byte(magic)) {
		return Entry{}, nil, false
	}
	if _, err := binary.Decode(stored[len(magic):], binary.BigEndian, &entry); err != nil || int64(entry.Size) > int64(len(stored)-headerBytes-checksumBytes) {
		return Entry{}, nil, false
	}
	body, ok := unseal(stored[:headerBytes+int(entry.Size)+checksumBytes])
	if !ok || entry.Kind > Loss {
		return Entry{}, nil, false
	}
	return entry, body[headerBytes:], true
}

// scavenge finds every intact record in a file, whatever has become of the structure around them.
func scavenge(file []byte) iter.Seq2[Entry, []byte] {
	return func(yield func(Entry, []byte) bool) {
		for rest := file; ; rest = rest[len(magic):] {
			at := bytes.Index(rest, []byte(magic))
			if at < 0 {
				return
			}
			rest = rest[at:]
			if entry, data, ok := parseRecord(rest); ok && !yield(entry, data) {
				return
			}
		}
	}
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func seal(body []byte) []byte { return binary.BigEndian.AppendUint32(body, checksum(body)) }

func unseal(sealed []byte) (body []byte, ok bool) {
	end := len(sealed) - checksumBytes
	if end < 0 {
		return nil, false
	}
	return sealed[:end], checksum(sealed[:end]) == binary.BigEndian.Uint32(sealed[end:])
}
