package tarball

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxWindow is the most memory that the zstd command takes without being told to.
const maxWindow = 128 << 20

// decompress returns the archive in r, which may be compressed.
func decompress(r io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReaderSize(r, bufferSize)
	start, err := in.Peek(blockSize)
	has := func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case len(start) == 0:
		return nil, invalid("it is empty")
	case len(start) == blockSize && (*block)(start).valid():
	case has("\x1f\x8b"):
		z, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		return io.NopCloser(gzipMembers{z, in}), nil
	case has("\x28\xb5\x2f\xfd"), has("\x50\x2a\x4d\x18"): // pzstd starts with a frame to skip
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return padded{z.IOReadCloser(), zstd.ErrMagicMismatch}, nil
	case has("BZh"):
		return padded{io.NopCloser(bzip2.NewReader(in)), bzip2.StructuralError("bad magic value in continuation file")}, nil
	case has("\xfd7zXZ\x00"):
		return nil, invalid("it is compressed with xz; run xz -d on it first")
	case has("PK\x03\x04"):
		return nil, invalid("it is a zip file; unpack it, and make a tar archive of the folder")
	}
	return io.NopCloser(in), nil
}

// gzipMembers and padded end at the zeros that bsdtar adds to a compressed archive
// when it writes to a pipe. A decompressor would take them for a further stream.
type gzipMembers struct {
	z  *gzip.Reader
	in *bufio.Reader
}

func (g gzipMembers) Read(p []byte) (int, error) {
	g.z.Multistream(false)
	n, err := g.z.Read(p)
	if err != io.EOF { //nolint:errorlint // only a bare one is the end
		return n, err
	}
	if next, _ := g.in.Peek(1); len(next) == 0 || next[0] == 0 {
		return n, io.EOF
	}
	return n, g.z.Reset(g.in)
}

type padded struct {
	io.ReadCloser
	noStream error
}

func (r padded) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if errors.Is(err, r.noStream) {
		err = io.EOF
	}
	return n, err
}
