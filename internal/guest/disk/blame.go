//go:build linux

package disk

import (
	"slices"
	"time"
)

// The kernel does not say who allocated a block. These three guesses are in
// order of certainty, and each compares two samples.

// holders returns the commands that have worked while a file that they have open
// for writing has grown by least.
func holders(before, after sample, least int64) (ids []ID) {
	for key, file := range after.files {
		if was := before.files[key]; was == nil || file.allocated-was.allocated < least {
			continue
		}
		for _, id := range file.writers {
			if after.commands[id] != before.commands[id] && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// closestWriter returns the command whose writes best match growth, if any explains
// a quarter of it. One that has written far more may be rewriting, or writing elsewhere.
func closestWriter(before, after sample, growth int64) (best ID, found bool) {
	var bestMatch float64
	for id, now := range after.commands {
		written := now.written - before.commands[id].written
		if match := float64(min(written, growth)) / float64(max(written, growth)); written >= growth/4 && match > bestMatch {
			best, bestMatch = id, match
		}
	}
	return best, bestMatch > 0
}

// busiest returns the command that has spent most time in the kernel, as one
// does that makes empty files.
func busiest(before, after sample) (best ID, found bool) {
	var most time.Duration
	for id, now := range after.commands {
		if spent := now.system - before.commands[id].system; spent > most {
			best, most = id, spent
		}
	}
	return best, most > 0
}
