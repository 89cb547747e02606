package layer

import (
	"cmp"
	"hash/maphash"
)

// Change is an entry that two sets of files do not have alike.
type Change struct {
	Path string
	// Before and After are Dir, File, Symlink, or 0 where there is none.
	Before, After Kind
}

// Diff compares two whole layers by kinds, modes, contents and the targets of symbolic
// links. Times, holes and which names share a file make no difference.
func Diff(before, after Source, report func(Change)) error {
	seed := maphash.MakeSeed()
	old, now := newDigester(before, seed), newDigester(after, seed)
	for {
		if err := cmp.Or(old.peek(), now.peek()); err != nil || old.done && now.done {
			return err
		}
		var change Change
		var oldSum, newSum uint64
		var oldErr, newErr error
		order := compareCursors(&old.cursor, &now.cursor)
		if order <= 0 {
			change.Path, change.Before, oldSum, oldErr = old.digest()
		}
		if order >= 0 {
			change.Path, change.After, newSum, newErr = now.digest()
		}
		if err := cmp.Or(oldErr, newErr); err != nil {
			return err
		}
		if change.Before != change.After || oldSum != newSum {
			report(change)
		}
	}
}

type digester struct {
	cursor
	hash   maphash.Hash
	blocks Blocks
	files  map[uint64]uint64 // each File's digest by the hash of its path, for a Link
}

func newDigester(src Source, seed maphash.Seed) *digester {
	d := &digester{cursor: cursor{src: src}, files: map[uint64]uint64{}}
	d.hash.SetSeed(seed)
	d.blocks.Visit = func(index int64, block []byte, _ int) {
		if !IsZero(block) {
			maphash.WriteComparable(&d.hash, [2]uint64{uint64(index), maphash.Bytes(seed, block)})
		}
	}
	return d
}

// digest takes the next entry.
func (d *digester) digest() (path string, kind Kind, sum uint64, err error) {
	e := d.take()
	if e.Kind == Link {
		return e.Path, File, d.files[maphash.String(d.hash.Seed(), e.Target)], nil
	}
	d.hash.Reset()
	maphash.WriteComparable(&d.hash, [2]int64{int64(e.Mode), e.Size})
	d.hash.WriteString(e.Target)
	err = EachRun(d.src, e, func(run Run) error {
		d.blocks.Add(run)
		return nil
	})
	d.blocks.EndFile()
	if sum = d.hash.Sum64(); e.Kind == File {
		d.files[maphash.String(d.hash.Seed(), e.Path)] = sum
	}
	return e.Path, e.Kind, sum, err
}
