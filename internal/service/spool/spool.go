package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/warmpool/warmpool/internal/workspace/store"
)

const (
	// Small is how much a call may hold outside the budget, as its connection does.
	Small = 64 << 10
	// maxMemory leaves some of the budget to other calls.
	maxMemory = 32 << 20
	// heapFactor is what a live byte costs, since the collector lets the heap double.
	heapFactor = 2
)

// Spool holds the bytes of one call. It is safe for concurrent use, and takes
// nothing until it is written to.
type Spool struct {
	budget *Budget

	mu       sync.Mutex
	memory   int64 // in blocks
	file     *os.File
	fileSize int64
	closed   bool

	inline int       // bytes that Fits has let through
	prefix []byte    // of its stand-ins; nil before the first
	named  []*Buffer // by a stand-in's index
}

// New returns a spool, which the caller must close.
func (b *Budget) New() *Spool { return &Spool{budget: b} }

// Close gives its memory back, and removes its file.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory > 0 {
		s.budget.held.Release(s.memory * heapFactor)
	}
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name()) // or else the next start does
	}
	s.memory, s.file, s.closed = 0, nil, true
}

// block is a part of a [Buffer], in memory or in the spool's file.
type block struct {
	start, size int64 // within the buffer
	data        []byte
	file        *os.File
	offset      int64
}

func (s *Spool) allocate(start, size int64) (block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return block{}, fs.ErrClosed
	}
	if s.memory+size <= maxMemory && s.budget.held.TryAcquire(size*heapFactor) {
		s.memory += size
		return block{start: start, size: size, data: make([]byte, size)}, nil
	}
	if s.file == nil {
		file, err := os.CreateTemp(s.budget.dir, "spool-")
		if err != nil {
			return block{}, diskError(err)
		}
		s.file = file
	}
	s.fileSize += size
	return block{start: start, size: size, file: s.file, offset: s.fileSize - size}, nil
}

// free takes b back, unless it is in the file with another after it.
func (s *Spool) free(b block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.file == nil && !s.closed {
		s.memory -= b.size
		s.budget.held.Release(b.size * heapFactor)
	} else if b.offset+b.size == s.fileSize {
		s.fileSize = b.offset
	}
}

// diskError is fit for a client: it has no path of the host, and matches no errno.
func diskError(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("%w: spill a large request or result: %s", store.ErrFailed, err.Error())
}
