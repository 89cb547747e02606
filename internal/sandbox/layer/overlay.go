package layer

import (
	"io"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
)

// Overlay returns the one layer that has the effect of these, the lowest first.
func Overlay(layers ...Source) Source {
	switch len(layers) {
	case 0:
		return empty{}
	case 1:
		return layers[0]
	}
	// The lowest is by far the largest, so its entries take the shortest way.
	return &overlay{lower: cursor{src: layers[0]}, upper: cursor{src: Overlay(layers[1:]...)}}
}

type empty struct{}

func (empty) Next() (Entry, error)   { return Entry{}, io.EOF }
func (empty) Run(int64) (Run, error) { return Run{}, io.EOF }

// cursor looks one entry ahead. It moves on only when asked, so that the runs of
// an entry that has been taken can still be read.
type cursor struct {
	src        Source
	entry      Entry
	held, done bool
}

func (c *cursor) peek() (err error) {
	if c.held || c.done {
		return nil
	}
	c.entry, err = c.src.Next()
	if c.held, c.done = err == nil, err == io.EOF; c.done { //nolint:errorlint // only a bare one is the end
		return nil
	}
	return err
}

func (c *cursor) take() Entry {
	c.held = false
	return c.entry
}

// compareCursors says which has the earlier entry. One that is done comes last.
func compareCursors(a, b *cursor) int {
	switch {
	case a.done:
		return 1
	case b.done:
		return -1
	}
	return Compare(a.entry.Path, b.entry.Path)
}

type overlay struct {
	lower, upper cursor
	hidden       string // the last path whose lower contents were replaced

	// from has the runs of the present entry, unless that patches a lower file.
	from Source
	// Then kept is what is left of the upper Keep, and behind is how much of the lower file has been passed over.
	kept, behind int64
}

func (o *overlay) Next() (Entry, error) {
	for {
		if err := o.lower.peek(); err != nil {
			return Entry{}, err
		}
		if o.lower.done || !paths.Under(o.lower.entry.Path, o.hidden) {
			break
		}
		o.lower.take()
	}
	if err := o.upper.peek(); err != nil {
		return Entry{}, err
	}
	if o.lower.done && o.upper.done {
		return Entry{}, io.EOF
	}

	o.from = o.upper.src
	switch order := compareCursors(&o.lower, &o.upper); {
	case order < 0:
		o.from = o.lower.src
		return o.lower.take(), nil
	case order > 0:
		return o.upper.take(), nil
	}
	below, e := o.lower.take(), o.upper.take()
	switch {
	case !e.Patch:
		o.hidden = e.Path
	case below.Kind != e.Kind:
		return e, invalid("%.200q patches an entry of another kind", e.Path)
	default:
		e.Patch, o.from, o.kept, o.behind = below.Patch, nil, 0, 0
	}
	return e, nil
}

func (o *overlay) Run(limit int64) (Run, error) {
	if o.from != nil {
		return o.from.Run(limit)
	}
	if o.kept == 0 {
		run, err := o.upper.src.Run(limit)
		if err != nil || run.Kind != Keep {
			o.behind += run.Len
			return run, err
		}
		o.kept = run.Len
	}
	for o.behind > 0 {
		run, err := o.lowerRun(o.behind)
		if err != nil {
			return run, err
		}
		o.behind -= run.Len
	}
	run, err := o.lowerRun(min(o.kept, limit))
	o.kept -= run.Len
	return run, err
}

func (o *overlay) lowerRun(limit int64) (Run, error) {
	run, err := o.lower.src.Run(limit)
	if err == io.EOF { //nolint:errorlint // only a bare one is the end
		err = invalid("%.200q keeps more than the file below has", o.upper.entry.Path)
	}
	return run, err
}

// Whole returns the files of a layer that has none below it. It leaves out the
// deletions, and fails at a patch.
func Whole(src Source) Source { return whole{src} }

type whole struct{ Source }

func (w whole) Next() (Entry, error) {
	for {
		e, err := w.Source.Next()
		if err == nil && e.Patch {
			return e, invalid("%.200q patches nothing", e.Path)
		}
		if err != nil || e.Kind != Deleted {
			return e, err
		}
	}
}
