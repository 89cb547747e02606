package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// maxWindow bounds the memory that a damaged file can ask for.
const maxWindow = 32 << 20

// Files is an open save. It can be read whatever happens to its entry meanwhile.
type Files struct {
	Save
	store *Store
	open  []*os.File
}

// Open opens the last save. If there is none, the result has no file.
func (e Entry) Open() (*Files, error) {
	save, err := e.ReadSave()
	for err == nil {
		var files *Files
		if files, err = e.store.openFiles(e.dir, save); err == nil {
			return files, nil
		}
		if now, nowErr := e.ReadSave(); nowErr == nil && now.Exists() && !slices.EqualFunc(now.Layers, save.Layers, sameFile) {
			save, err = now, nil // a commit has come between
		}
	}
	return nil, err
}

func sameFile(a, b Layer) bool { return a.File == b.File }

func (s *Store) openFiles(dir string, save Save) (*Files, error) {
	f := &Files{Save: save, store: s}
	for _, l := range save.Layers {
		file, err := os.Open(filepath.Join(dir, l.File))
		if err != nil {
			f.Close()
			return nil, s.unreadable(err)
		}
		f.open = append(f.open, file)
	}
	return f, nil
}

// Close ends every source of f's.
func (f *Files) Close() {
	for _, file := range f.open {
		file.Close()
	}
}

// Whole reads the files. It reaches its end only if every layer is sound.
func (f *Files) Whole(ctx context.Context) layer.Source { return f.From(ctx, 0) }

// From reads the layers from that one up, as one.
func (f *Files) From(ctx context.Context, lowest int) layer.Source {
	var layers []layer.Source
	for i := lowest; i < len(f.Layers); i++ {
		layers = append(layers, f.source(ctx, i, f.section(i)))
	}
	if len(layers) == 0 {
		return noFiles{}
	}
	all := layer.Overlay(layers...)
	if lowest == 0 {
		all = layer.Whole(all)
	}
	return &checked{Source: all, ctx: ctx, files: f, name: filepath.Dir(f.open[0].Name())}
}

func (f *Files) section(i int) io.Reader {
	return io.NewSectionReader(f.open[i], 0, f.Layers[i].Bytes)
}

func (f *Files) source(ctx context.Context, i int, compressed io.Reader) layer.Source {
	// Only options can fail it, and with no goroutine it needs no Close.
	plain, _ := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	c := &checked{ctx: ctx, files: f, name: f.open[i].Name(), rest: plain}
	if l := f.Layers[i]; l.isTar() {
		c.Source = layer.FromTar(layer.Buffer(plain), l.ModTime)
	} else {
		c.Source = layer.NewReader(layer.Buffer(plain))
	}
	return c
}

type noFiles struct{}

func (noFiles) Next() (layer.Entry, error)   { return layer.Entry{}, io.EOF }
func (noFiles) Run(int64) (layer.Run, error) { return layer.Run{}, io.EOF }

// checked is a source that ends with its context, and whose other errors are damage.
type checked struct {
	layer.Source
	ctx   context.Context
	files *Files
	name  string
	rest  io.Reader // has the checksum, which comes after a layer's end
}

func (c *checked) Next() (layer.Entry, error) {
	e, err := c.Source.Next()
	if err == io.EOF && c.rest != nil { //nolint:errorlint // only a bare one is the end
		if _, restErr := io.Copy(io.Discard, c.rest); restErr != nil {
			err = restErr
		}
	}
	return e, c.judge(err)
}

func (c *checked) Run(limit int64) (layer.Run, error) {
	run, err := c.Source.Run(limit)
	return run, c.judge(err)
}

func (c *checked) judge(err error) error {
	if ended := c.ctx.Err(); ended != nil {
		return ended
	}
	if err == nil || err == io.EOF || errors.Is(err, ErrSaveDamaged) { //nolint:errorlint // only a bare one is the end
		return err
	}
	for _, l := range c.files.Layers { // a layer's nonsense may show only in another
		c.files.store.suspects.Store(l.SHA256, nil)
	}
	return c.files.store.damaged(c.name, err)
}

// Care is how hard to look for damage.
type Care int

const (
	// Quick takes a layer for sound if it has the size and the time that it was written with,
	// and no read of it has failed.
	Quick Care = iota
	// Thorough reads every byte.
	Thorough
)

// verify returns a layer that is sound, with all of its fields up to date.
func (f *Files) verify(ctx context.Context, i int, care Care) (Layer, error) {
	l, file := f.Layers[i], f.open[i]
	info, err := file.Stat()
	_, suspect := f.store.suspects.Load(l.SHA256)
	switch {
	case err != nil:
		return l, f.store.failed(err)
	case info.Size() != l.Bytes:
		return l, f.store.damaged(file.Name(), fmt.Errorf("it has %d bytes and not %d", info.Size(), l.Bytes))
	case care == Quick && !suspect && l.SHA256 != "" && info.ModTime().Equal(l.ModTime):
		return l, nil
	}

	sum := sha256.New()
	if l.SHA256 == "" { // format 1 has only the checksum within
		if l.Size, err = layer.Copy(io.Discard, f.source(ctx, i, io.TeeReader(f.section(i), sum))); err != nil {
			return l, err
		}
	} else if _, err := io.Copy(sum, f.section(i)); err != nil {
		f.store.suspects.Store(l.SHA256, nil)
		return l, f.store.damaged(file.Name(), err)
	}
	found := hex.EncodeToString(sum.Sum(nil))
	if l.SHA256 != "" && found != l.SHA256 {
		f.store.suspects.Store(l.SHA256, nil)
		return l, f.store.damaged(file.Name(), errors.New("it fails its checksum"))
	}
	f.store.suspects.Delete(found)
	l.SHA256, l.ModTime = found, info.ModTime()
	return l, ctx.Err()
}
