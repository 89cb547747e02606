//go:build linux

package save

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"slices"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	// freePasses carry the bulk of the changes while the writers run. The rest of
	// wire.MaxPasses are for writers that get away from a pause.
	freePasses = 2
	// stalledAfter is how long writers stay paused for a host that does not read.
	stalledAfter = 5 * time.Second
)

// Tree is the workdir or HOME.
type Tree struct {
	Name, Dir string
	// Skip has the paths below Dir that no save or restore enters, each starting with Name.
	Skip []string
	// Inner has those of the mounts that are a part of it.
	Inner []string
}

// holdsMount reports whether path cannot be removed, since it is or leads to a mount.
func (t Tree) holdsMount(path string) bool {
	leadsTo := func(mount string) bool { return paths.Within(mount, path) }
	return slices.ContainsFunc(t.Skip, leadsTo) || slices.ContainsFunc(t.Inner, leadsTo)
}

// Writers is whatever can change the files.
type Writers interface {
	Watch() Watch
	// Pause stops those that can be stopped, until resume, which any goroutine may call once.
	Pause() (resume func())
}

// Watch is what the writers had when it began.
type Watch struct {
	// Mapped and Written hold the inodes that can change with no new change time:
	// through a shared mapping, and by a write in progress.
	Mapped, Written map[uint64]bool
	// Blind means that some process does not show its files.
	Blind bool
	// Ran reports whether any writer may have run since.
	Ran func() bool
}

// Saver saves and restores trees. Its calls must not overlap.
type Saver struct {
	trees   []Tree
	writers Writers
	seed    maphash.Seed
	// indexes has, by their ids, the last save and the one that it built on, since
	// the host may have failed to store it.
	indexes map[string]*index
	// tooLarge is how the last save ended.
	tooLarge bool
}

// New returns a Saver whose first save is whole.
func New(trees []Tree, writers Writers) *Saver {
	return &Saver{trees: trees, writers: writers, seed: maphash.MakeSeed(), indexes: map[string]*index{}}
}

// Save answers a [wire.OpSaveLayers].
func (s *Saver) Save(ctx context.Context, req *wire.Save, out io.Writer) (_ *wire.Saved, err error) {
	defer func() { s.tooLarge = errors.Is(err, wire.ErrTooLarge) }()
	s.forgetAllBut(req.Since)
	since := s.indexes[req.Since]
	if s.tooLarge { // a host tries again and again, and would store a limit's worth each time
		next, _, err := (&pass{Saver: s, ctx: ctx, limit: req.Limit}).run(since, io.Discard)
		if next.close(); err != nil {
			return nil, err
		}
	}
	last, changed, locked := since, false, false
	for n := range wire.MaxPasses {
		p := &pass{Saver: s, ctx: ctx, limit: req.Limit, paused: n >= freePasses || locked}
		next, ran, err := p.run(last, out)
		if last != since {
			last.close()
		}
		if err != nil {
			next.close()
			return nil, err
		}
		last, changed, locked = next, changed || p.changed(), p.incomplete

		sameAsSaved := since != nil && !changed
		// A mapping can change a file and change it back, with no trace.
		sameAsLastPass := n > 0 && !p.changed() && !p.touched && (p.paused || !p.mapped)
		if p.incomplete || ran && !sameAsSaved && !sameAsLastPass {
			continue
		}
		if sameAsSaved {
			since.close()
			s.indexes[req.Since] = last
		} else {
			s.indexes[req.ID] = last
		}
		return &wire.Saved{Whole: since == nil, Size: p.size}, nil
	}
	last.close()
	return nil, wire.ErrRestless
}

func (s *Saver) forgetAllBut(id string) {
	for other, index := range s.indexes {
		if other != id {
			index.close()
			delete(s.indexes, other)
		}
	}
}

// run sends how the files differ from last, and reports whether a writer ran meanwhile.
func (p *pass) run(last *index, out io.Writer) (next *index, ran bool, err error) {
	p.out.to, p.resume = out, func() {}
	if p.paused {
		p.pause()
	}
	asOf := time.Now()
	p.watch = p.writers.Watch()
	if next, err = newIndex(); err == nil {
		p.old, p.next = last.reader(), next.writer()
		err = p.walk()
		err = cmp.Or(p.old.err, err, p.next.finish(asOf))
	}
	if p.relocked { // until those times vouch for their files, or each save would need a pause
		time.Sleep(clockTick)
	}
	asOf = time.Now()
	if ran = p.watch.Ran(); p.relocked && !ran {
		next.asOf = asOf
	}
	if p.resume(); err == nil {
		err = p.out.close()
	}
	return next, ran, err
}
