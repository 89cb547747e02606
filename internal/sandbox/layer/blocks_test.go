package layer

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// randomRuns returns a file whose runs end at and near the edges of pages and blocks.
func randomRuns(r *rand.Rand) (runs []Run) {
	for range r.IntN(7) {
		run := Run{Kind: pick(r, Data, Hole), Len: pick[int64](r, 1, pageSize-1, pageSize, BlockSize-1, BlockSize, 2*BlockSize+1)}
		if run.Kind == Data {
			run.Data = randomBytes(r, run.Len)
		}
		runs = append(runs, run)
	}
	return runs
}

func TestBlocksVisitsEachBlockThatHasData(t *testing.T) {
	var got map[int64][]byte
	blocks := Blocks{Visit: func(index int64, block []byte, _ int) { got[index] = append(got[index], block...) }}
	forSeeds(t, 100, func(t *testing.T, r *rand.Rand) { // each file finds what the last one left in the buffer
		runs, want := randomRuns(r), map[int64][]byte{}
		for i, block := range slices.Collect(slices.Chunk(contents(runs), BlockSize)) {
			if bytes.Count(block, []byte{0}) < len(block) {
				want[int64(i)] = block
			}
		}
		got = map[int64][]byte{}
		for _, run := range runs {
			blocks.Add(run)
		}
		blocks.EndFile()
		equal(t, got, want)
	})
}

// byPages is what FindHoles must make of a file.
func byPages(b []byte) (runs []Run) {
	for page := range slices.Chunk(b, pageSize) {
		if bytes.Count(page, []byte{0}) == len(page) {
			runs = join(runs, Run{Kind: Hole, Len: int64(len(page))})
		} else {
			runs = join(runs, data(string(page)))
		}
	}
	return runs
}

func TestFindHolesFindsEveryPageOfZeros(t *testing.T) {
	forSeeds(t, 100, func(t *testing.T, r *rand.Rand) {
		b := contents(randomRuns(r))
		in := bytes.NewReader(append(b, "next"...))
		next := FindHoles(in, int64(len(b)), make([]byte, pick(r, 1, 2)*BlockSize))
		var got []Run
		for {
			limit := pick[int64](r, 1, pageSize+1, 1<<62)
			run, err := next(limit)
			if err == io.EOF { //nolint:errorlint // only a bare one is the end
				break
			}
			if must(t, err); run.Len < 1 || run.Len > limit {
				t.Fatalf("a run of %d bytes with the limit %d", run.Len, limit)
			}
			got = join(got, run)
		}
		equal(t, got, byPages(b))
		equal(t, in.Len(), len("next"))
	})
}

func TestFindHolesMakesUpNothingForAShortFile(t *testing.T) {
	next := FindHoles(strings.NewReader("short"), 100, make([]byte, BlockSize))
	for range 2 {
		if run, err := next(100); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("got %d bytes, %v", run.Len, err)
		}
	}
}
