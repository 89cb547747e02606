package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
)

func TestACallThatGivesUpLeavesTheStartGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcomes, opened := make(chan error, 1), 0
		s := newSession(t.Context(), Config{Open: func(context.Context) (api.Workspaces, error) { opened++; return new(client.Client), <-outcomes }})
		defer s.close()
		if _, err := s.workspace(t.Context()); !errors.Is(err, errStillStarting) {
			t.Fatalf("during the start: %v", err)
		}
		outcomes <- api.ErrUnavailable
		synctest.Wait()
		outcomes <- nil
		for range 2 {
			if _, err := s.workspace(t.Context()); err != nil || opened != 2 {
				t.Fatalf("after a failed start: opened %d times, %v", opened, err)
			}
		}
	})
}

func TestACutCountsEveryByteAndSplitsNoCharacter(t *testing.T) {
	for pad := range 4 {
		data := strings.Repeat("x", pad) + strings.Repeat("𝄞", maxOutput) + strings.Repeat("x", pad)
		head, rest, _ := strings.Cut(clip([]byte(data), "Advice."), "\n")
		note, tail, _ := strings.Cut(rest, "\n")
		want := fmt.Sprintf("[%d bytes cut here. Advice.]", len(data)-len(head)-len(tail))
		if note != want || !strings.HasPrefix(data, head) || !strings.HasSuffix(data, tail) || !utf8.ValidString(head+tail) {
			t.Errorf("pad %d: got %q, want %q", pad, note, want)
		}
	}
}

func TestAnExcerptNamesTheLinesThatItCut(t *testing.T) {
	var file []byte
	for n := 1; n <= 10_000; n++ {
		file = fmt.Appendf(file, "%07d\n", n)
	}
	for _, c := range []struct {
		first, count int
		want         string
	}{
		{1, 0, "0001536\n\n[55424 bytes cut here. They are in lines 1537 to 8465."},
		{1537, 2, "0001537\n0001538\n"},
		{10_001, 0, "[the file ends before line 10001"},
	} {
		e := newExcerpt(c.first, c.count)
		for chunk := range slices.Chunk(file, 13) {
			_, _ = e.Write(chunk)
		}
		if got := e.String(); !strings.Contains(got, c.want) || c.count > 0 && got != c.want {
			t.Errorf("%d lines from %d: %q is missing from %.200q", c.count, c.first, c.want, got)
		}
	}
}

func FuzzWhatIsShownIsBoundedText(f *testing.F) {
	f.Add([]byte("a\x00\xff€"), uint16(1))
	f.Add([]byte("123456789\x80"), uint16(9000))
	f.Fuzz(func(t *testing.T, piece []byte, times uint16) {
		shown := clip(slices.Repeat(piece[:min(len(piece), 64)], int(times)), "")
		if !utf8.ValidString(shown) || strings.ContainsRune(shown, 0) || len(shown) > maxOutput*4/3 {
			t.Errorf("%d bytes: %.200q", len(shown), shown)
		}
	})
}
