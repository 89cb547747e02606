//go:build linux

package disk

import "time"

const (
	// margin is how far files that are over the limit may still grow. It lets a
	// shell write its history, and git its lock.
	margin = 1 << 20
	// maxUnexplained is how often they may grow by that with no writer in sight,
	// before the busiest command is taken for it.
	maxUnexplained = 3
	// maxExcused is how often in a row a guess falls on the commands that have come or
	// gone, and not on one that has run all along.
	maxExcused = 8
)

// excess describes files that are over the limit, since a command was last blamed.
type excess struct {
	least       int64  // their smallest size
	since       sample // taken at about that size
	unexplained int
}

// measure walks the folders, ends the commands that make them grow beyond the limit,
// and returns their size. It spares ending, whose first process has exited. Unless it
// is thorough, it changes no mode, and so may miss what is in a locked folder.
func (b *Bound) measure(ending ID, thorough bool) int64 {
	b.measuring.Lock()
	defer b.measuring.Unlock()
	size, before, after := b.walk(thorough)
	writers := b.judge(size, before, after, ending)
	if len(writers) > 0 {
		b.mu.Lock()
		for _, id := range writers {
			b.blamed[id] = true
		}
		b.mu.Unlock()
		for _, id := range writers {
			if id != ending && id != finished {
				b.guest.Kill(id)
			}
		}
		// What they wrote until they died must not count against the others.
		size, _, after = b.walk(thorough)
		b.excess = &excess{least: size, since: after}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	limit, wasOver := b.limit.Load(), b.ceiling > b.limit.Load()
	if size <= limit {
		b.excess, b.ceiling, b.crossed = nil, limit, time.Time{}
		return size
	}
	b.ceiling = b.excess.least + int64(1+b.excess.unexplained)*margin
	if len(writers) > 0 {
		b.crossed = time.Time{}
	} else if !wasOver {
		b.crossed = time.Now()
	}
	return size
}

// judge returns the commands to blame for size, if it is too large.
func (b *Bound) judge(size int64, before, after sample, ending ID) []ID {
	e := b.excess
	switch {
	case size <= b.limit.Load():
		b.excused = 0
		return nil
	case e == nil || size < e.least:
		b.excess = &excess{least: size, since: after}
		return holders(before, after, margin) // saves a second walk where one is slow
	}
	e.since.include(before)
	growth := size - e.least
	if growth <= int64(1+e.unexplained)*margin {
		return nil
	}
	if ids := holders(e.since, after, margin/2); len(ids) > 0 {
		return ids
	}
	id, found := closestWriter(e.since, after, growth)
	if !found && e.unexplained+1 < maxUnexplained {
		e.unexplained++
		return nil
	} else if !found {
		if id, found = busiest(e.since, after); !found {
			return nil
		}
	}
	// A short command can allocate with no trace, as fallocate does.
	if _, old := e.since.commands[id]; old && id != finished && after.turnover != e.since.turnover && b.excused < maxExcused {
		b.excused++
		return []ID{ending}
	}
	b.excused = 0
	return []ID{id}
}

// walk returns the files' size, and samples from before and after it.
func (b *Bound) walk(thorough bool) (size int64, before, after sample) {
	b.mu.Lock()
	b.poll()
	estimate, grown, shrunk, counted := b.estimate(), b.grown, b.shrunk, b.counted
	b.mu.Unlock()

	begun, cpu := time.Now(), b.guest.CPUTime()
	before = b.sample()
	var w walker
	if thorough {
		w.lending = &b.lending
	}
	w.walk(b.folders)
	after = b.sample()
	size = w.bytes + after.deletedBytes()

	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = measurement{bytes: size, at: time.Now(), took: time.Since(begun), cpu: cpu, grew: size > b.last.bytes}
	// What has changed during the walk may have been missed, so it stays.
	b.grown, b.shrunk, b.counted = b.grown-grown, b.shrunk-shrunk, b.counted-counted
	if w.partial {
		b.grown += max(estimate-size, 0)
	}
	return size, before, after
}

func (b *Bound) sample() sample {
	s := takeSample(b.folders, b.guest.Commands())
	b.mu.Lock()
	defer b.mu.Unlock()
	s.commands[finished], s.turnover = work{written: b.written}, b.turnover
	return s
}
