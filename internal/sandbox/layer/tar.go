package layer

import (
	"archive/tar"
	"io"
	"strings"
	"time"
)

// FromTar reads a save of the first release, a tar archive that is in the order of a
// layer already. Those saves have no holes, and may not fit where they came from
// without them, so pages of zeros become holes. Nor do they have the trees' own
// times, which become savedAt.
func FromTar(r io.Reader, savedAt time.Time) Source {
	in := &neverEnds{r: r}
	return &tarSource{in: in, tar: tar.NewReader(in), savedAt: savedAt, buf: make([]byte, BlockSize)}
}

type tarSource struct {
	in      *neverEnds
	tar     *tar.Reader
	savedAt time.Time
	order   order
	buf     []byte
	runs    func(limit int64) (Run, error)
}

// neverEnds keeps package tar, which stops at the end marker, from accepting a cut between entries.
type neverEnds struct {
	r   io.Reader
	err error // the last that Read returned
}

func (n *neverEnds) Read(p []byte) (int, error) {
	read, err := n.r.Read(p)
	if read > 0 {
		return read, nil // the next read has the error too
	}
	n.err = noEOF(err)
	return 0, n.err
}

func (t *tarSource) Next() (Entry, error) {
	hdr, err := t.tar.Next()
	if t.in.err == nil && err != nil && err != io.EOF { //nolint:errorlint // only a bare one is the end
		err = invalid("%v", err)
	}
	if err != nil {
		return Entry{}, err
	}
	e := Entry{Path: strings.TrimSuffix(hdr.Name, "/"), ModTime: hdr.ModTime}
	switch hdr.Typeflag {
	case tar.TypeDir:
		if e.Kind, e.Mode = Dir, uint32(hdr.Mode&0o7777); !strings.Contains(e.Path, "/") {
			e.ModTime = t.savedAt
		}
	case tar.TypeReg:
		e.Kind, e.Mode, e.Size = File, uint32(hdr.Mode&0o7777), hdr.Size
	case tar.TypeSymlink:
		e.Kind, e.Target = Symlink, hdr.Linkname
	case tar.TypeLink:
		e.Kind, e.Target, e.ModTime = Link, hdr.Linkname, time.Time{}
	default:
		return e, invalid("%.200q is a tar entry of type %q", e.Path, hdr.Typeflag)
	}
	for key := range hdr.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") { // a few bytes could stand for years of reading zeros
			return e, invalid("%.200q is a sparse tar entry", e.Path)
		}
	}
	t.runs = FindHoles(t.tar, e.Size, t.buf)
	return e, t.order.check(e)
}

func (t *tarSource) Run(limit int64) (Run, error) { return t.runs(limit) }
