package tarball

import (
	"archive/tar"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// block is a header in the ustar format.
type block [blockSize]byte

func (b *block) name() []byte     { return b[0:100] }
func (b *block) mode() []byte     { return b[100:108] }
func (b *block) uid() []byte      { return b[108:116] }
func (b *block) gid() []byte      { return b[116:124] }
func (b *block) size() []byte     { return b[124:136] }
func (b *block) modTime() []byte  { return b[136:148] }
func (b *block) checksum() []byte { return b[148:156] }
func (b *block) target() []byte   { return b[157:257] }
func (b *block) magic() []byte    { return b[257:265] }

const (
	typeOffset = 156
	maxOctal   = 1<<33 - 1 // in a field of twelve bytes
	base256    = 0x80      // in the first byte of a number that is too large for octal
	nobody     = 65534
)

func putNumber(field []byte, n int64) {
	if n > maxOctal {
		field[0] = base256
		binary.BigEndian.PutUint64(field[len(field)-8:], uint64(n))
		return
	}
	copy(field, fmt.Sprintf("%0*o", len(field)-1, n))
}

// parseNumber reads a field of twelve bytes. The result is negative if that holds no size.
func parseNumber(field []byte) int64 {
	if binary.BigEndian.Uint32(field) == base256<<24 {
		return int64(binary.BigEndian.Uint64(field[4:]))
	}
	digits, _, _ := strings.Cut(strings.Trim(string(field), " \x00"), "\x00")
	n, err := strconv.ParseUint("0"+digits, 8, 63)
	if err != nil {
		return -1
	}
	return int64(n)
}

func (b *block) sum() (sum int64) {
	blank := *b
	copy(blank.checksum(), "        ")
	for _, c := range blank {
		sum += int64(c)
	}
	return sum
}

func (b *block) sign() { copy(b.checksum(), fmt.Sprintf("%06o\x00 ", b.sum())) }

// valid reports whether b has a header's checksum.
func (b *block) valid() bool {
	var field [12]byte
	copy(field[:], b.checksum())
	return parseNumber(field[:]) == b.sum()
}

// header is what is written before an entry's contents.
type header struct {
	kind                       byte
	name, target               string
	mode, owner, size, seconds int64
	records                    []byte // of PAX
}

// newHeader describes e, whose contents take size bytes of the archive.
func newHeader(e layer.Entry, size int64, sparse bool) header {
	h := header{kind: tar.TypeReg, name: e.Path, target: e.Target, mode: int64(e.Mode), size: size}
	switch e.Kind {
	case layer.Dir:
		h.kind, h.name = tar.TypeDir, e.Path+"/"
	case layer.Symlink:
		h.kind, h.mode = tar.TypeSymlink, 0o777
	case layer.Link:
		h.kind = tar.TypeLink
	}
	if e.Kind != layer.Dir && e.Mode&0o6000 != 0 {
		h.owner = nobody // or root would unpack a job's program as setuid root
	}
	if h.seconds = min(max(e.ModTime.Unix(), 0), maxOctal); !e.ModTime.Equal(time.Unix(h.seconds, 0)) {
		h.record("mtime", formatTime(e.ModTime))
	}

	var b block
	longName, longTarget := len(h.name) > len(b.name()), len(h.target) > len(b.target())
	if (longName || sparse) && !utf8.ValidString(h.name) || longTarget && !utf8.ValidString(h.target) {
		h.record("hdrcharset", "BINARY")
	}
	switch {
	case sparse:
		h.record("GNU.sparse.major", "1")
		h.record("GNU.sparse.minor", "0")
		h.record("GNU.sparse.name", h.name)
		h.record("GNU.sparse.realsize", strconv.FormatInt(e.Size, 10))
		// A reader that knows no sparse entries must not take the map and the data for the file.
		_, name := layer.Split(e.Path)
		h.name = "GNUSparseFile.0/" + name
	case longName:
		h.record("path", h.name)
		h.name = strings.TrimRight(h.name[:len(b.name())], "/") // some readers take a slash there for a folder
	}
	if longTarget {
		h.record("linkpath", h.target)
	}
	return h
}

func formatTime(t time.Time) string {
	if t.Unix() < 0 && t.Nanosecond() > 0 {
		return fmt.Sprintf("-%d.%09d", -(t.Unix() + 1), 1e9-t.Nanosecond())
	}
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}

// record adds a PAX record, which starts with a length that counts its own digits.
func (h *header) record(key, value string) {
	rest := len(key) + len(value) + len(" =\n")
	length := rest + len(strconv.Itoa(rest+len(strconv.Itoa(rest))))
	h.records = fmt.Appendf(h.records, "%d %s=%s\n", length, key, value)
}

func (h header) bytes() (out []byte) {
	if size := int64(len(h.records)); size > 0 {
		out = header{kind: tar.TypeXHeader, name: "PaxHeader", mode: 0o644, size: size}.bytes()
		out = append(append(out, h.records...), zeros[:padding(size)]...)
	}
	var b block
	b[typeOffset] = h.kind
	copy(b.name(), h.name)
	copy(b.target(), h.target)
	copy(b.magic(), "ustar\x0000")
	putNumber(b.mode(), h.mode)
	putNumber(b.uid(), h.owner)
	putNumber(b.gid(), h.owner)
	putNumber(b.size(), h.size)
	putNumber(b.modTime(), h.seconds)
	b.sign()
	return append(out, b[:]...)
}
