package tarball

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
)

const (
	// maxHeaders bounds the extended headers of one entry.
	maxHeaders = 2 << 20
	// maxPadding bounds the zeros after the end marker, which fill up tar's last record.
	maxPadding = 64 << 20
)

var errNoHeader = errors.New("a header is damaged")

// entry is all the headers of one member of an archive.
type entry struct {
	*tar.Header
	block  block // the last of them
	stored int64 // the bytes that follow, without padding
}

// readEntry reads up to an entry's contents or its sparse map. At the end marker it returns nil.
func readEntry(in io.Reader) (*entry, error) {
	var e entry
	var headers bytes.Buffer
	for {
		if _, err := io.ReadFull(in, e.block[:]); err != nil {
			return nil, err
		}
		if e.block == (block{}) && headers.Len() == 0 {
			return nil, readEnd(in)
		}
		if e.stored = parseNumber(e.block.size()); e.stored < 0 || !e.block.valid() {
			return nil, errNoHeader
		}
		headers.Write(e.block[:])
		kind := e.block[typeOffset]
		if kind != tar.TypeXHeader && kind != tar.TypeXGlobalHeader && kind != tar.TypeGNULongName && kind != tar.TypeGNULongLink {
			break
		}
		if e.stored > int64(maxHeaders-headers.Len()) {
			return nil, tar.ErrFieldTooLong
		}
		if _, err := io.CopyN(&headers, in, e.stored+padding(e.stored)); err != nil {
			return nil, err
		}
		if kind == tar.TypeXGlobalHeader {
			break
		}
	}

	// Package tar gets an empty sparse map in place of the one that may follow.
	var emptyMap block
	if e.block[typeOffset] != tar.TypeGNUSparse {
		copy(emptyMap[:], "0\n")
	}
	headers.Write(emptyMap[:])
	var err error
	if e.Header, err = tar.NewReader(&headers).Next(); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return nil, errNoHeader
	}
	if size := e.PAXRecords["size"]; size != "" {
		e.stored = parseDecimal(size)
	}
	if e.stored < 0 || e.Size < 0 {
		return nil, errNoHeader
	}
	return &e, nil
}

// readEnd reads all that follows the end marker's first block. That verifies the checksum
// of a compressed archive, and finds a second archive, whose files would be lost.
func readEnd(in io.Reader) error {
	var b block
	for read := 0; read < maxPadding; read += blockSize {
		n, err := fill(in, b[:])
		switch {
		case b != block{}:
			return invalid("there is data after its end marker; join archives with tar --concatenate")
		case err == io.EOF && read+n >= blockSize: //nolint:errorlint // only a bare one is the end
			return nil
		case err != nil:
			return err
		}
	}
	return invalid("more than %d MiB of zeros follow its end marker", maxPadding>>20)
}

// fill is io.ReadFull, but tells the end of in from a decompressor's io.ErrUnexpectedEOF.
func fill(in io.Reader, b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		var read int
		read, err = in.Read(b[n:])
		n += read
	}
	return n, err
}
