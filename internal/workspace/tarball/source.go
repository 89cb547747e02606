package tarball

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

type named struct {
	name string
	*node
}

// walk visits trees in the order of a layer.
type walk struct {
	stack []folder
	path  []byte
	first map[*inode]string // the path of each file that this tree has had
}

// folder is what is left to visit of one, whose path has that length.
type folder struct {
	rest   []named
	length int
}

func newWalk(trees []named) *walk { return &walk{stack: []folder{{rest: trees}}} }

// next returns a nil inode at the end.
func (w *walk) next() (layer.Entry, *inode) {
	for len(w.stack) > 0 && len(w.stack[len(w.stack)-1].rest) == 0 {
		w.stack = w.stack[:len(w.stack)-1]
	}
	if len(w.stack) == 0 {
		return layer.Entry{}, nil
	}
	if len(w.stack) == 1 {
		w.first = map[*inode]string{} // no link leaves its tree, so each gets a copy
	}
	top := &w.stack[len(w.stack)-1]
	n := top.rest[0]
	top.rest, w.path = top.rest[1:], append(w.path[:top.length], n.name...)
	e := n.Entry
	switch e.Path = string(w.path); {
	case e.Kind == layer.Dir:
		w.path = append(w.path, '/')
		inside := folder{length: len(w.path)}
		for _, name := range slices.Sorted(maps.Keys(n.children)) {
			inside.rest = append(inside.rest, named{name, n.children[name]})
		}
		w.stack = append(w.stack, inside)
	case w.first[n.inode] != "":
		e = layer.Entry{Path: e.Path, Kind: layer.Link, Target: w.first[n.inode]}
	case e.Kind == layer.File:
		w.first[n.inode] = e.Path
	}
	return e, n.inode
}

// source is the layer of an archive that has been read.
type source struct {
	walk  *walk
	spool io.ReaderAt
	buf   []byte

	// These say what is left of the present file.
	extents          []extent
	at, size, offset int64
}

func (s *source) Next() (layer.Entry, error) {
	e, ino := s.walk.next()
	if s.at, s.size = 0, e.Size; ino == nil {
		return e, io.EOF
	}
	s.extents, s.offset = ino.extents, ino.offset
	return e, nil
}

func (s *source) Run(limit int64) (layer.Run, error) {
	if s.at == s.size {
		return layer.Run{}, io.EOF
	}
	next := extent{s.size, s.size}
	if len(s.extents) > 0 {
		next = s.extents[0]
	}
	if s.at < next.start {
		n := min(limit, next.start-s.at)
		s.at += n
		return layer.Run{Kind: layer.Hole, Len: n}, nil
	}
	n := min(limit, next.end-s.at, int64(len(s.buf)))
	if _, err := s.spool.ReadAt(s.buf[:n], s.offset); err != nil {
		return layer.Run{}, fmt.Errorf("reading the archive's files back: %w", err)
	}
	if s.at, s.offset = s.at+n, s.offset+n; s.at == next.end {
		s.extents = s.extents[1:]
	}
	return layer.Run{Kind: layer.Data, Len: n, Data: s.buf[:n]}, nil
}
