// Package layer is the format of a workspace's saved files, on the wire and on
// the disk. docs/reference/state.md specifies it.
//
// A layer lists the entries that differ from the layers below it, in one fixed
// order. So any number of layers are read as one in a single pass, in constant
// memory: see [Overlay]. A layer that needs none below it is whole.
//
// A guest writes layers, so [Reader] trusts nothing that it reads.
package layer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
)

// Every path starts with one of these trees. They come in this order.
const (
	Workdir = "workdir"
	Home    = "home"
)

// MaxPath bounds a path, and the target of a link.
const MaxPath = 64 << 10

// ErrInvalid means that a layer breaks the format, or does not fit those below it.
var ErrInvalid = errors.New("not a valid layer")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Kind is what an entry is.
type Kind byte

// The kinds of entry, as the format spells them.
const (
	Dir     Kind = 'd'
	File    Kind = 'f'
	Symlink Kind = 'l'
	Link    Kind = 'h' // a further name of the File at Target, which comes earlier in the same tree
	Deleted Kind = 'x'
)

// Entry is one name. It replaces what the layers below have there, with all that
// lies under it, unless it is a Patch.
type Entry struct {
	Path string
	Kind Kind
	// Patch builds on the entry below, which has the same kind. A Dir then keeps
	// what it holds, and a File may have [Keep] runs.
	Patch bool

	Mode    uint32    // of a Dir or a File: the twelve bits of chmod
	ModTime time.Time // of those, and of a Symlink
	Size    int64     // of a File
	Target  string    // of a Symlink or a Link
}

// Cost is what an entry counts towards a limit on size, beside its data.
func (e *Entry) Cost() int64 { return int64(max(512, len(e.Path)+len(e.Target))) }

// RunKind says where the bytes of a run come from.
type RunKind byte

// The kinds of run, as the format spells them.
const (
	Data RunKind = 'b'
	Hole RunKind = 'z' // zeros that take no space
	Keep RunKind = 'k' // as in the file below, at the same offset
)

// Run is a stretch of a file. A file's runs follow each other, and add up to its size.
type Run struct {
	Kind RunKind
	Len  int64
	Data []byte // for the kind Data; valid until the source is used again
}

// Source is a layer that is being read. Its entries come in the order of [Compare],
// each after its parent.
type Source interface {
	// Next returns the next entry, and skips what is unread of the last one. It
	// returns io.EOF only at the end of a layer that is complete.
	Next() (Entry, error)
	// Run returns the next 1 to limit bytes of the present File, or io.EOF.
	Run(limit int64) (Run, error)
}

// EachEntry calls visit with each entry that is left in src.
func EachEntry(src Source, visit func(Entry) error) error {
	for {
		e, err := src.Next()
		if err == io.EOF { //nolint:errorlint // only a bare one is the end
			return nil
		}
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
}

// EachRun calls visit with the runs of the File e, which src has just returned.
func EachRun(src Source, e Entry, visit func(Run) error) error {
	for left := e.Size; left > 0; {
		run, err := src.Run(left)
		if err == nil {
			err = visit(run)
		}
		if err != nil {
			return noEOF(err)
		}
		left -= run.Len
	}
	return nil
}

func noEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // only a bare one would pass for the end
		return io.ErrUnexpectedEOF
	}
	return err
}

// Compare orders paths as a walk meets them: a folder, then what it holds, by the
// bytes of the names.
func Compare(a, b string) int {
	if a != "" && b != "" && a[0] != b[0] {
		return cmp.Compare(b[0], a[0]) // Workdir, then Home
	}
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Split returns a path's parent, which for a tree is empty, and its last name.
func Split(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// order checks that entries form a layer, one after the other.
type order struct{ last Entry }

func (o *order) check(e Entry) error {
	parent, name := Split(e.Path)
	tree, _, _ := strings.Cut(e.Path, "/")
	switch {
	case e.Kind != Dir && e.Kind != File && (e.Patch || e.Kind != Symlink && e.Kind != Link && e.Kind != Deleted):
		return invalid("the kind of %.200q", e.Path)
	case tree != Workdir && tree != Home, !validName(name), len(e.Path) > MaxPath:
		return invalid("the path %.200q", e.Path)
	case parent == "" && e.Kind != Dir && e.Kind != Deleted:
		return invalid("%s is not a folder", tree)
	case Compare(o.last.Path, e.Path) >= 0:
		return invalid("%.200q is out of order", e.Path)
	case parent != "" && !paths.Under(o.last.Path, parent) && (o.last.Path != parent || o.last.Kind != Dir):
		return invalid("%.200q is in no folder", e.Path)
	case e.Mode > 0o7777 || e.Size < 0:
		return invalid("the mode or size of %.200q", e.Path)
	case e.Kind == Symlink && (e.Target == "" || strings.Contains(e.Target, "\x00")),
		e.Kind == Link && !validLink(e, tree), len(e.Target) > MaxPath:
		return invalid("the target of %.200q", e.Path)
	}
	o.last = e
	return nil
}

// validRun reports whether the last entry can have a run of this kind.
func (o *order) validRun(kind RunKind) bool {
	return kind == Data || kind == Hole || kind == Keep && o.last.Patch
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.Contains(name, "\x00")
}

func validLink(e Entry, tree string) bool {
	for name := range strings.SplitSeq(e.Target, "/") {
		if !validName(name) {
			return false
		}
	}
	return paths.Under(e.Target, tree) && Compare(e.Target, e.Path) < 0
}
