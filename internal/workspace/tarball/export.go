package tarball

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

const bufferSize = 256 << 10

var zeros [32 << 10]byte

// Export writes a whole layer as a tar archive with workdir/ and home/ at its top.
//
// It calls open twice, and must get the same files both times. It reads the first
// source to its end, to find the holes, before it opens the second or writes anything.
// After a failure it writes no end marker.
func Export(w io.Writer, open func() (layer.Source, error)) error {
	src, err := open()
	if err != nil {
		return err
	}
	x := exporter{out: bufio.NewWriterSize(w, bufferSize)}
	if err := x.survey(layer.Whole(src)); err != nil {
		return err
	}
	if src, err = open(); err != nil {
		return err
	}
	if !x.hasWorkdir { // Import knows an export by it
		_, _ = x.out.Write(newHeader(madeUpDir(layer.Workdir, time.Now()), 0, false).bytes()) // it fits
	}
	src = layer.Whole(src)
	if err := layer.EachEntry(src, func(e layer.Entry) error { return x.write(src, e) }); err != nil {
		return err
	}
	return cmp.Or(x.writeZeros(2*blockSize), x.out.Flush())
}

func madeUpDir(path string, now time.Time) layer.Entry {
	return layer.Entry{Path: path, Kind: layer.Dir, Mode: 0o755, ModTime: now}
}

type exporter struct {
	out        *bufio.Writer
	hasWorkdir bool
	sparse     map[string][]extent    // of the files that have holes
	linked     map[string]layer.Entry // the targets of the Links
}

func (x *exporter) survey(src layer.Source) error {
	x.sparse, x.linked = map[string][]extent{}, map[string]layer.Entry{}
	return layer.EachEntry(src, func(e layer.Entry) error {
		x.hasWorkdir = x.hasWorkdir || e.Path == layer.Workdir
		if e.Kind == layer.Link {
			x.linked[e.Target] = layer.Entry{}
		}
		extents, err := findExtents(src, e)
		if dataSize(extents) < e.Size {
			x.sparse[e.Path] = extents
		}
		return err
	})
}

// findExtents widens a file's data to whole blocks, as GNU tar needs.
func findExtents(src layer.Source, e layer.Entry) (extents []extent, err error) {
	var at int64
	err = layer.EachRun(src, e, func(run layer.Run) error {
		start := at - at%blockSize
		if at += run.Len; run.Kind != layer.Data {
			return nil
		}
		if n := len(extents); n == 0 || extents[n-1].end < start {
			extents = append(extents, extent{start: start})
		}
		extents[len(extents)-1].end = at + min(padding(at), e.Size-at)
		return nil
	})
	return extents, err
}

func (x *exporter) write(src layer.Source, e layer.Entry) error {
	if _, ok := x.linked[e.Path]; ok {
		x.linked[e.Path] = e
	}
	if e.Kind == layer.Link {
		// Python gives the file the mode and the time of each of its links.
		file := x.linked[e.Target]
		if file.Kind != layer.File {
			return fmt.Errorf("%w: %.200q is a link to no file", layer.ErrInvalid, e.Path)
		}
		e.Mode, e.ModTime = file.Mode, file.ModTime
	}
	extents, sparse := x.sparse[e.Path]
	var sparseMap []byte
	if sparse {
		sparseMap = formatSparseMap(extents, e.Size)
	} else if e.Size > 0 {
		extents = []extent{{0, e.Size}}
	}
	size := int64(len(sparseMap)) + dataSize(extents)
	if _, err := x.out.Write(append(newHeader(e, size, sparse).bytes(), sparseMap...)); err != nil {
		return err
	}
	if err := x.writeExtents(src, e, extents); err != nil {
		return err
	}
	return x.writeZeros(padding(size))
}

func (x *exporter) writeExtents(src layer.Source, e layer.Entry, extents []extent) error {
	var at int64
	changed := func() error { return fmt.Errorf("%.200q changed during the export", e.Path) }
	err := layer.EachRun(src, e, func(run layer.Run) (err error) {
		start, end := at, at+run.Len
		if run.Kind == layer.Data && (len(extents) == 0 || start < extents[0].start || end > extents[0].end) {
			return changed()
		}
		for at = end; err == nil && len(extents) > 0 && extents[0].start < end; extents = extents[1:] {
			if run.Kind == layer.Data {
				_, err = x.out.Write(run.Data)
			} else {
				err = x.writeZeros(min(end, extents[0].end) - max(start, extents[0].start))
			}
			if extents[0].end > end {
				break
			}
		}
		return err
	})
	if err == nil && len(extents) > 0 {
		return changed()
	}
	return err
}

func (x *exporter) writeZeros(n int64) error {
	for n > 0 {
		written, err := x.out.Write(zeros[:min(n, int64(len(zeros)))])
		if err != nil {
			return err
		}
		n -= int64(written)
	}
	return nil
}
