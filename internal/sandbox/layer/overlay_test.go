package layer

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
)

// group overlays layers in random brackets. It writes some of the groups out, as a merge does.
func group(t *testing.T, r *rand.Rand, layers [][]item) Source {
	if len(layers) == 1 {
		return decode(encode(t, layers[0]))
	}
	var parts []Source
	for rest := layers; len(rest) > 0; {
		n := 1 + r.IntN(min(len(rest), len(layers)-1))
		parts, rest = append(parts, group(t, r, rest[:n])), rest[n:]
	}
	if r.IntN(2) == 0 {
		return Overlay(parts...)
	}
	var merged bytes.Buffer
	_, err := Copy(&merged, Overlay(parts...))
	must(t, err)
	return decode(merged.Bytes())
}

func TestAnOverlayInAnyGroupingIsItsLayersAppliedInTurn(t *testing.T) {
	forSeeds(t, 200, func(t *testing.T, r *rand.Rand) {
		layers, want := randomHistory(t, r, r.IntN(8))
		expect(t, r, Whole(group(t, r, layers)), want.whole())
	})
}

func TestAnOverlayFailsIfAnyLayerIsCut(t *testing.T) {
	forSeeds(t, 100, func(t *testing.T, r *rand.Rand) {
		layers, _ := randomHistory(t, r, 4)
		var sources []Source
		short := r.IntN(len(layers))
		for i, layer := range layers {
			b := encode(t, layer)
			if i == short {
				b = b[:pick(r, len(b)-1, r.IntN(len(b)))]
			}
			sources = append(sources, decode(b))
		}
		if _, err := Copy(io.Discard, Whole(Overlay(sources...))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAPatchMustFitWhatIsBelow(t *testing.T) {
	base, top := encode(t, []item{dir(Workdir), file("workdir/a", data("123"))}), patch(dir(Workdir))
	for name, upper := range map[string][]item{
		"nothing below":        {top, patch(file("workdir/b"))},
		"another kind":         {top, patch(dir("workdir/a"))},
		"a replaced folder":    {dir(Workdir), patch(file("workdir/a"))},
		"a Keep over the end":  {top, patch(file("workdir/a", Run{Kind: Keep, Len: 4}))},
		"a Keep after the end": {top, patch(file("workdir/a", data("1234"), Run{Kind: Keep, Len: 1}))},
	} {
		if _, err := collect(Whole(Overlay(decode(base), decode(encode(t, upper))))); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzOverlay(f *testing.F) {
	base := encode(f, []item{dir(Workdir), file("workdir/a", data("12"), Run{Kind: Hole, Len: 9}), dir(Home), file("home/a")})
	f.Add(base, []byte(golden), []byte(golden))
	layers, _ := randomHistory(f, rand.New(rand.NewPCG(3, 0)), 3)
	f.Add(encode(f, layers[0]), encode(f, layers[1]), encode(f, layers[2]))
	f.Fuzz(func(t *testing.T, a, b, c []byte) {
		model, fits := files{}, true
		for _, layer := range [][]byte{a, b, c} {
			items, err := collect(decode(layer))
			fits = fits && err == nil && model.apply(items) == nil
		}
		for _, src := range []Source{Overlay(decode(a), decode(b), decode(c)), Overlay(Overlay(decode(a), decode(b)), decode(c))} {
			got, err := collect(Whole(src))
			if fits {
				must(t, err)
				equal(t, got, model.whole())
			} else if !refused(t, err) { // a later layer hid the misfit, and the result is still a layer
				encode(t, got)
			}
		}
	})
}
