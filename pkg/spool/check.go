package spool

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"

	"go.etcd.io/bbolt"
)

// From bbolt's internal/common, in the machine's byte order.
const (
	pageHeaderBytes    = 16
	metaFieldBytes     = 56 // followed by their FNV-1a hash
	branchElementBytes = 16 // the key's offset from the element and its size, four bytes each, then the child's page
)

// checkPages finds the damage that bbolt would pass over in silence, or never return from.
func checkPages(tx *bbolt.Tx) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer file.Close()
	size := tx.DB().Info().PageSize
	pages, buffer := int(tx.Size())/size, make([]byte, size)
	body, parents := buffer[pageHeaderBytes:], map[uint64]uint64{}
	for id := 0; id < pages; id++ {
		page, err := tx.Page(id)
		if err != nil || page.Type == "free" {
			continue
		}
		bad := fmt.Errorf("%w: page %d", errStructure, id)
		if id < 2 || page.Type == "branch" {
			if _, err := file.ReadAt(buffer, int64(id)*int64(size)); err != nil {
				return bad
			}
		}
		if id < 2 {
			// If the newer meta page is damaged, bbolt goes back a transaction without a word.
			hash := fnv.New64a()
			if _, _ = hash.Write(body[:metaFieldBytes]); hash.Sum64() != binary.NativeEndian.Uint64(body[metaFieldBytes:]) {
				return bad
			}
			continue
		}
		if room := len(body) + page.OverflowCount*size; page.Type == "branch" && (!keysFit(body, page.Count, room) || !adopt(parents, uint64(id), body, page.Count)) {
			return bad
		}
		if id += page.OverflowCount; id >= pages {
			return bad
		}
	}
	return nil
}

// keysFit says whether a branch's keys lie within it. Check would fault on one that does not.
func keysFit(elements []byte, count, room int) bool {
	for i := range min(count, len(elements)/branchElementBytes) {
		at := i * branchElementBytes
		if int64(at)+int64(binary.NativeEndian.Uint32(elements[at:]))+int64(binary.NativeEndian.Uint32(elements[at+4:])) > int64(room) {
			return false
		}
	}
	return true
}

// adopt records a branch's children. It is false if one has a parent already, or is the branch's own ancestor.
func adopt(parents map[uint64]uint64, branch uint64, elements []byte, count int) bool {
	for i := range min(count, len(elements)/branchElementBytes) {
		child := binary.NativeEndian.Uint64(elements[i*branchElementBytes+8:])
		for ancestor := branch; ancestor != 0; ancestor = parents[ancestor] {
			if ancestor == child {
				return false
			}
		}
		if parents[child] != 0 {
			return false
		}
		parents[child] = branch
	}
	return true
}

// checkTrees finds the damage that would cost frames later, such as a used page in the free list.
func checkTrees(tx *bbolt.Tx) (err error) {
	// Check reads in a goroutine of its own, where a fault could not be recovered, so all is read here first.
	for _, name := range []string{requestsBucket, ageBucket} {
		_ = tx.Bucket([]byte(name)).ForEach(func(key, value []byte) error {
			_, _ = checksum(key), checksum(value)
			return nil
		})
	}
	for problem := range tx.Check() {
		err = fmt.Errorf("%w: %w", errStructure, problem)
	}
	return err
}
