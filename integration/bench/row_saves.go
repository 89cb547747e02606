package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// saveWork is a folder that a function of saves.py makes, and that another edits.
type saveWork struct {
	name, make, edit string
	size             int
	// Every contender saves timedEdits. This release goes on to edits in all, and times up to 20.
	timedEdits, edits, restores int
	// repeats is how many more first saves this release and the first one make, in turns.
	repeats int
}

func saves(ctx context.Context, b *bench) ([]line, error) {
	files := b.size(60_000, 200)
	return b.compareSavers(ctx, saveWork{fmt.Sprint(files, " files"), "tree", "edit_line", files, 5, b.size(500, 15), b.size(3, 1), b.size(2, 1)})
}

func tenfoldSaves(ctx context.Context, b *bench) ([]line, error) {
	files := b.size(600_000, 400)
	return b.compareSavers(ctx, saveWork{fmt.Sprint(files, " files"), "tree", "edit_line", files, 1, b.size(500, 15), 1, 0})
}

func databaseSaves(ctx context.Context, b *bench) ([]line, error) {
	rows := b.size(500_000, 1000)
	return b.compareSavers(ctx, saveWork{fmt.Sprint("a database of ", rows/1000, " MB"), "database", "edit_row", rows, 3, 0, 0, 0})
}

// saveFigures is what one contender needed.
type saveFigures struct {
	first, later, written, restore, pause samples
	firstBytes                            float64
	memory                                string
}

func (f saveFigures) String() string {
	return fmt.Sprintf("seconds for the first save %.3g, later ones %.3g, restores %.3g and pauses %.3g; bytes at first %.0f, then %.0f; memory %s",
		f.first, f.later, f.restore, f.pause, f.firstBytes, f.written[:len(f.later)], f.memory)
}

func (b *bench) compareSavers(ctx context.Context, work saveWork) ([]line, error) {
	release, err := b.released(ctx)
	if err != nil {
		return nil, err
	}
	measure := func(work saveWork, open func(context.Context) (saver, error)) (f saveFigures, err error) {
		s, err := open(ctx)
		if err == nil {
			f, err = work.measure(ctx, s)
			fmt.Fprintf(os.Stderr, "bench: %s\n", f) // a later contender may fail after an hour
			s.close()
		}
		return f, errors.Join(err, b.sweep(ctx))
	}
	current := func(ctx context.Context) (saver, error) { return b.newWorkspaceSaver(ctx, b.cli) }
	released := func(ctx context.Context) (saver, error) { return b.newWorkspaceSaver(ctx, release) }
	firstSave := func(open func(context.Context) (saver, error)) turn {
		return func() (samples, error) {
			f, err := measure(saveWork{make: work.make, size: work.size}, open)
			return f.first, err
		}
	}
	repeated, err := interleave(work.repeats, firstSave(current), firstSave(released))
	if err != nil {
		return nil, err
	}
	others := []struct {
		name    string
		open    func(context.Context) (saver, error)
		figures saveFigures
	}{
		{name: "the first release", open: released},
		{name: "git", open: b.newGitSaver},
		{name: "restic", open: b.newResticSaver},
	}
	shorter := work
	shorter.edits = 0
	for i, other := range others {
		if others[i].figures, err = measure(shorter, other.open); err != nil {
			return nil, fmt.Errorf("%s: %w", other.name, err)
		}
	}
	ours, err := measure(work, current) // last, since it takes longest
	if err != nil {
		return nil, err
	}
	ours.first = append(ours.first, repeated[0]...)

	var first, later, written, restore, memory []line
	for i, other := range others {
		theirs := other.figures
		var noSlower, muchFaster target
		if i == 0 && work.edits > 0 {
			noSlower, muchFaster, theirs.first = atMost(1), atLeast(15), append(theirs.first, repeated[1]...)
		}
		l := slower(work.name+": the first save", ours.first, other.name, theirs.first, noSlower)
		l.ours, l.theirs = l.ours+", "+bytesText(ours.firstBytes), l.theirs+", "+bytesText(theirs.firstBytes)
		first = append(first, l)
		later = append(later, faster("a save after one edit", ours.later, other.name, theirs.later, muchFaster))
		written = append(written, line{work: "what that writes", ours: bytesText(ours.written.median()), theirs: other.name + ": " + bytesText(theirs.written.median())})
		memory = append(memory, line{work: "peak memory of the saves", ours: ours.memory, theirs: other.name + ": " + theirs.memory})
		if work.restores > 0 {
			restore = append(restore, slower(fmt.Sprint("a restore after ", work.edits, " saves"), ours.restore, other.name, theirs.restore, noSlower))
		}
	}
	written[0].ours += ", at most " + bytesText(slices.Max(ours.written))
	written[0].target, written[0].verdict = "≤ 1 MB", verdict(ours.written.median() <= 1e6)
	lines := slices.Concat(first, later, written, restore, memory)
	if work.edits > 0 {
		lines = append(lines, line{work: "the pause of a process that never stops writing", ours: summary(ours.pause)})
	}
	return lines, nil
}

func (w saveWork) measure(ctx context.Context, s saver) (f saveFigures, err error) {
	// settled keeps the writing of earlier steps out of a turn.
	settled := func(step func() error) (samples, error) {
		if _, err := output(command(ctx, "sync")); err != nil {
			return nil, err
		}
		return timed(1, step)()
	}
	if _, err := s.run(w.make, w.size); err != nil {
		return f, err
	}
	if f.first, err = settled(s.save); err != nil {
		return f, err
	}
	f.firstBytes = newBytes(nil, filesIn(s.repository()))

	for n := range max(w.timedEdits, w.edits) {
		before := filesIn(s.repository())
		_, err := s.run(w.edit, n)
		start := time.Now()
		if err := cmp.Or(err, s.save()); err != nil {
			return f, err
		}
		if n < 20 {
			f.later = append(f.later, time.Since(start).Seconds())
		}
		f.written = append(f.written, newBytes(before, filesIn(s.repository())))
		if n%100 == 20 {
			fmt.Fprintf(os.Stderr, "bench: after %d saves, %s\n", n, f)
		}
	}
	if f.memory = s.peak(); w.restores == 0 {
		return f, nil
	}
	if workspace, ok := s.(*workspaceSaver); ok && w.edits > 0 {
		pauses, err := interleave(5, workspace.pause)
		if err != nil {
			return f, err
		}
		f.pause = pauses[0]
	}

	want, err := s.run("digest", 0)
	for range w.restores {
		if err := cmp.Or(err, s.drop()); err != nil {
			return f, err
		}
		var took samples
		took, err = settled(s.restore)
		f.restore = append(f.restore, took...)
	}
	return f, cmp.Or(err, expect(want)(s.run("digest", 0)))
}

func newBytes(before, after map[string]fs.FileInfo) (sum float64) {
	for path, info := range after {
		if !os.SameFile(before[path], info) {
			sum += float64(info.Size())
		}
	}
	return sum
}

func bytesText(bytes float64) string {
	if bytes < 1e6 {
		return number(bytes/1e3) + " kB"
	}
	return number(bytes/1e6) + " MB"
}
