package tarball

import (
	"archive/tar"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// formatSparseMap returns the map that precedes the data in GNU's sparse format 1.0.
func formatSparseMap(extents []extent, size int64) []byte {
	if n := len(extents); n == 0 || extents[n-1].end < size {
		extents = append(extents[:n:n], extent{size, size}) // GNU tar ends the file where the map ends
	}
	b := fmt.Appendf(nil, "%d\n", len(extents))
	for _, x := range extents {
		b = fmt.Appendf(b, "%d\n%d\n", x.start, x.end-x.start)
	}
	return append(b, zeros[:padding(int64(len(b)))]...)
}

// sparseMap checks and collects the extents of one file.
type sparseMap struct {
	hdr     *tar.Header
	stored  int64 // what is left of the entry's bytes in the archive
	extents []extent
	end     int64
	empty   int
}

func (m *sparseMap) damaged() error {
	return invalid("the sparse map of %.200q is damaged", m.hdr.Name)
}

// add takes whole blocks only, but for the last. Readers disagree on anything else,
// and it keeps the map small beside the data.
func (m *sparseMap) add(start, length int64) error {
	if start < m.end || length < 0 || length > m.hdr.Size-start || length > m.stored {
		return m.damaged()
	}
	if m.end = start + length; length == 0 {
		if m.empty++; m.empty > 2 { // one may mark each end of the file
			return m.damaged()
		}
		return nil
	}
	if n := len(m.extents); n > 0 && padding(m.extents[n-1].end-m.extents[n-1].start) > 0 {
		return m.damaged()
	}
	m.extents, m.stored = append(m.extents, extent{start, m.end}), m.stored-length
	return nil
}

// readExtents says where in its file the stored bytes of an entry belong. It reads
// the map of a sparse entry from in, which is then at the data.
func readExtents(in io.Reader, e *entry) ([]extent, error) {
	m := sparseMap{hdr: e.Header, stored: e.stored}
	var err error
	switch list := e.PAXRecords["GNU.sparse.map"]; {
	case e.Typeflag == tar.TypeGNUSparse:
		err = m.readOldGNU(in, e.block)
	case e.PAXRecords["GNU.sparse.major"] == "1" && e.PAXRecords["GNU.sparse.minor"] == "0":
		err = m.readLines(in)
	case list != "": // formats 0.0 and 0.1
		for numbers := strings.Split(list, ","); len(numbers) > 1 && err == nil; numbers = numbers[2:] {
			err = m.add(parseDecimal(numbers[0]), parseDecimal(numbers[1]))
		}
	case e.PAXRecords["GNU.sparse.major"] != "":
		err = invalid("%.200q is in an unknown sparse format", e.Name)
	default:
		err = m.add(0, e.Size)
	}
	if err == nil && m.stored != 0 {
		err = m.damaged()
	}
	return m.extents, err
}

// parseDecimal returns a negative number for what is none.
func parseDecimal(s string) int64 {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// readOldGNU reads pairs of numbers in the header, and in the blocks that a flag after them announces.
func (m *sparseMap) readOldGNU(in io.Reader, b block) error {
	const pair = 24
	for table := b[386:483]; ; table = b[:505] {
		for rest := table; len(rest) > pair && rest[0] != 0; rest = rest[pair:] {
			if err := m.add(parseNumber(rest[:pair/2]), parseNumber(rest[pair/2:pair])); err != nil {
				return err
			}
		}
		if table[len(table)-1] == 0 {
			return nil
		}
		if table[0] == 0 {
			return m.damaged()
		}
		if _, err := io.ReadFull(in, b[:]); err != nil {
			return err
		}
	}
}

// readLines reads the map that formatSparseMap writes.
func (m *sparseMap) readLines(in io.Reader) (err error) {
	var text string
	next := func() int64 {
		for err == nil {
			if line, rest, ok := strings.Cut(text, "\n"); ok {
				text = rest
				return parseDecimal(line)
			}
			if m.stored -= blockSize; m.stored < 0 || len(text) > blockSize {
				break
			}
			var b block
			_, err = io.ReadFull(in, b[:])
			text += string(b[:])
		}
		return -1
	}
	count := next()
	if count < 0 && err == nil {
		return m.damaged()
	}
	for ; count > 0 && err == nil; count-- {
		if start, length := next(), next(); err == nil {
			err = m.add(start, length)
		}
	}
	return err
}
