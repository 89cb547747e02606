package demux_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/warmpool/warmpool/demux"
)

func TestCaptureKeepsTheChosenEnd(t *testing.T) {
	for _, tt := range []struct {
		limit int
		keep  demux.Keep
		want  string
	}{
		{0, demux.Head, ""},
		{0, demux.Tail, ""},
		{0, demux.Both, ""},
		{-1, demux.Tail, "abcdefg"},
		{7, demux.Both, "abcdefg"},
		{3, demux.Head, "abc"},
		{3, demux.Tail, "efg"},
		{1, demux.Both, "a"},
		{3, demux.Both, "abg"},
		{4, demux.Both, "abfg"},
	} {
		c := demux.NewCapture(tt.limit, tt.keep)
		_, _ = c.Write([]byte("abcdefg"))
		if string(c.Bytes()) != tt.want || c.Dropped() != int64(7-len(tt.want)) {
			t.Errorf("%v of %d: kept %q and dropped %d; want %q", tt.keep, tt.limit, c.Bytes(), c.Dropped(), tt.want)
		}
	}
}

func TestCaptureIgnoresHowWritesAreSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(-1, 40).Draw(t, "limit")
		keep := demux.Keep(rapid.IntRange(0, 2).Draw(t, "keep"))
		c := demux.NewCapture(limit, keep)
		var all []byte
		for _, p := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "writes") {
			all = append(all, p...)
			if n, err := c.Write(p); n != len(p) || err != nil {
				t.Fatalf("Write = %d, %v", n, err)
			}
			want := all
			if limit >= 0 && len(all) > limit {
				tail := []int{demux.Head: 0, demux.Tail: limit, demux.Both: limit / 2}[keep]
				want = slices.Concat(all[:limit-tail], all[len(all)-tail:])
			}
			if !bytes.Equal(c.Bytes(), want) || c.Dropped() != int64(len(all)-len(want)) {
				t.Fatalf("kept %q and dropped %d; want %q", c.Bytes(), c.Dropped(), want)
			}
		}
	})
}

func TestCaptureMemoryFollowsDataUpToTheLimit(t *testing.T) {
	chunk := make([]byte, 4096)
	for _, keep := range []demux.Keep{demux.Head, demux.Tail, demux.Both} {
		for limit, writes := range map[int]int{1 << 30: 1, 10_000: 5000} {
			n := allocated(func() {
				c := demux.NewCapture(limit, keep)
				for range writes {
					_, _ = c.Write(chunk)
				}
			})
			if n > 1<<20 {
				t.Errorf("%v of %d: %d writes allocated %d bytes", keep, limit, writes, n)
			}
		}
	}
}

func TestKeepRoundTripsAsText(t *testing.T) {
	for name, keep := range map[string]demux.Keep{"head": demux.Head, "tail": demux.Tail, "both": demux.Both} {
		text, err := keep.MarshalText()
		back := demux.Keep(-1)
		if err != nil || string(text) != name || keep.String() != name || back.UnmarshalText(text) != nil || back != keep {
			t.Errorf("%s: marshalled as %q, %v, and came back as %v", name, text, err, back)
		}
	}
}

func TestUnknownKeepIsRefused(t *testing.T) {
	keep := demux.Tail
	if err := keep.UnmarshalText([]byte("middle")); err == nil || !strings.Contains(err.Error(), "head, tail or both") || keep != demux.Tail {
		t.Errorf("UnmarshalText: %v, leaving %v", err, keep)
	}
	if _, err := demux.Keep(3).MarshalText(); err == nil || !strings.Contains(err.Error(), "Keep(3)") {
		t.Errorf("MarshalText: %v", err)
	}
}
