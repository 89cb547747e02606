package store

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// oneFile returns a layer that has a file with this name and text.
func oneFile(t *testing.T, text string, patch bool) []byte {
	t.Helper()
	var buf bytes.Buffer
	w, size := layer.NewWriter(&buf), int64(len(text))
	must(t, errors.Join(
		w.Entry(layer.Entry{Path: layer.Workdir, Kind: layer.Dir, Patch: patch}),
		w.Entry(layer.Entry{Path: layer.Workdir + "/" + text, Kind: layer.File, Size: size}),
		w.Run(layer.Run{Kind: layer.Data, Len: size, Data: []byte(text)}), w.Close()))
	return buf.Bytes()
}

func addLayer(t *testing.T, e Entry, data func(patch bool) []byte) error {
	t.Helper()
	d, err := e.Amend(t.Context(), Quick)
	if must(t, err); d == nil {
		d = e.store.NewDraft()
	}
	defer d.Discard()
	if err := d.Add(layer.NewReader(layer.Buffer(bytes.NewReader(data(d.Exists()))))); err != nil {
		return err
	}
	d.ID = NewID()
	return e.Commit(d)
}

func save(t *testing.T, e Entry, texts ...string) {
	t.Helper()
	for _, text := range texts {
		must(t, addLayer(t, e, func(patch bool) []byte { return oneFile(t, text, patch) }))
	}
}

func readAll(src layer.Source) (text string, err error) {
	err = layer.EachEntry(src, func(e layer.Entry) error {
		return layer.EachRun(src, e, func(run layer.Run) error {
			text += string(run.Data)
			return nil
		})
	})
	return text, err
}

func load(t *testing.T, e Entry) (string, error) {
	t.Helper()
	files, err := e.Open()
	if err != nil {
		return "", err
	}
	defer files.Close()
	return readAll(files.Whole(t.Context()))
}

func wantSaved(t *testing.T, e Entry, want string) {
	t.Helper()
	if got, err := load(t, e); got != want || err != nil {
		t.Errorf("the save has %q (%v), want %q", got, err, want)
	}
	if left, _ := os.ReadDir(TempDir(e.store.dir)); len(left) > 0 {
		t.Errorf("%v is left over", left)
	}
}

func newEntry(t *testing.T, texts ...string) Entry {
	t.Helper()
	e := openStore(t, t.TempDir()).Entry(Workspaces, "w")
	must(t, e.Create(Record{Name: "w"}, nil))
	save(t, e, texts...)
	must(t, e.Write(Record{Name: "w", Saved: true}))
	return e
}

func snapshot(t *testing.T, from Entry, name string) Entry {
	t.Helper()
	d, err := from.Copy(t.Context(), Quick)
	must(t, err)
	defer d.Discard()
	e := from.store.Entry(Snapshots, name)
	must(t, e.Create(Record{Name: name, Saved: true}, d))
	return e
}

func layerPath(t *testing.T, e Entry, i int) string {
	t.Helper()
	s, err := e.ReadSave()
	must(t, err)
	return filepath.Join(e.dir, s.Layers[i].File)
}

func TestSaveThatFailsChangesNothing(t *testing.T) {
	e := newEntry(t, "a")
	if err := addLayer(t, e, func(bool) []byte { return oneFile(t, "b", true)[:40] }); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %v", err)
	}
	wantSaved(t, e, "a")
}

func TestCopySharesItsLayersAndOutlivesItsOrigin(t *testing.T) {
	origin := newEntry(t, "a", "b")
	copied := snapshot(t, origin, "s")
	ours, oursErr := os.Stat(layerPath(t, origin, 0))
	theirs, err := os.Stat(layerPath(t, copied, 0))
	if must(t, errors.Join(oursErr, err)); !os.SameFile(ours, theirs) {
		t.Error("the copy takes space of its own")
	}
	save(t, origin, "c")
	open, err := origin.Open()
	must(t, errors.Join(err, origin.Delete()))
	defer open.Close()
	if got, err := readAll(open.Whole(t.Context())); got != "abc" {
		t.Errorf("what was open has %q: %v", got, err)
	}
	wantSaved(t, copied, "ab")
}

func flipByte(name string) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	data[len(data)/2] ^= 1
	return os.WriteFile(name, data, 0o600)
}

func TestDamageIsFoundInEveryEntryThatItTouches(t *testing.T) {
	for name, c := range map[string]struct {
		damage  func(shared, list string) error
		want    error
		touched string
	}{
		"a cut": {func(shared, _ string) error { return os.Truncate(shared, 20) }, ErrSaveDamaged, "w late"},
		"rot, which leaves the time": {func(shared, _ string) error {
			info, _ := os.Stat(shared)
			return errors.Join(flipByte(shared), os.Chtimes(shared, info.ModTime(), info.ModTime()))
		}, ErrSaveDamaged, "w late"},
		"a lost layer": {func(shared, _ string) error { return os.Remove(shared) }, ErrSaveMissing, "w"},
		"a lost list":  {func(_, list string) error { return os.Remove(list) }, ErrSaveMissing, "w"},
		"a changed key": {func(_, list string) error {
			return os.WriteFile(list, []byte(`{"id": "a", "layerz": []}`), 0o600)
		}, ErrSaveDamaged, "w"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEntry(t, "a")
			snapshot(t, e, "early")
			save(t, e, "b")
			snapshot(t, e, "late")
			must(t, c.damage(layerPath(t, e, 1), filepath.Join(e.dir, saveFile)))

			_, loadErr := load(t, e)
			_, copyErr := e.Copy(t.Context(), Quick) // the read has told it what to look for
			if !errors.Is(loadErr, c.want) || !errors.Is(copyErr, c.want) {
				t.Errorf("a read gets %v and a copy %v, want %v", loadErr, copyErr, c.want)
			}
			report, err := e.store.Check(t.Context())
			must(t, err)
			var touched []string
			for _, d := range report.Damaged {
				if touched = append(touched, d.Name); !errors.Is(d.Err, c.want) || strings.Contains(d.Err.Error(), e.store.dir) {
					t.Errorf("%s: %v", d.Name, d.Err)
				}
			}
			if strings.Join(touched, " ") != c.touched || report.Workspaces != 1 || report.Snapshots != 2 {
				t.Errorf("got %+v, want damage to %s", report, c.touched)
			}
		})
	}
}

func TestSaveOfFormat1BecomesTheLowestLayer(t *testing.T) {
	e := openStore(t, t.TempDir()).Entry(Workspaces, "w")
	var archive bytes.Buffer
	compressor, err := zstd.NewWriter(&archive)
	must(t, err)
	w := tar.NewWriter(compressor)
	must(t, errors.Join(w.WriteHeader(&tar.Header{Name: "workdir/", Typeflag: tar.TypeDir}), w.WriteHeader(&tar.Header{Name: "workdir/a", Size: 1})))
	_, err = w.Write([]byte("a"))
	must(t, errors.Join(err, w.Close(), compressor.Close(), e.Create(Record{Name: "w", Saved: true}, nil),
		os.WriteFile(filepath.Join(e.dir, firstSave), archive.Bytes(), 0o600)))

	copied := snapshot(t, e, "s")
	save(t, e, "b")
	wantSaved(t, e, "ab")
	wantSaved(t, copied, "a")
	must(t, os.Remove(filepath.Join(e.dir, saveFile)))
	if got, err := load(t, e); !errors.Is(err, ErrSaveMissing) {
		t.Errorf("with its list lost it has %q: %v", got, err)
	}
}

func FuzzSaveList(f *testing.F) {
	f.Add([]byte(`{"id": "a", "size": 1, "layers": [{"file": "a.layer.zst", "bytes": 1, "sha256": "0", "mtime": "2020-01-01T00:00:00Z"}]}`))
	f.Add([]byte(`{"id": "a", "layers": [{"file": "../a.tar.zst", "sha256": "0"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parseSave(data)
		if err == nil && !s.Exists() {
			t.Error("it passes for no save")
		}
		for _, l := range s.Layers {
			if filepath.Base(l.File) != l.File || l.File == firstSave && l.SHA256 == "" {
				t.Errorf("it takes the layer %+v", l)
			}
		}
	})
}
