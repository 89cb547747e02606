package demux_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/warmpool/warmpool/demux"
)

func header(kind byte, size uint32) string {
	return string(binary.BigEndian.AppendUint32([]byte{kind, 0, 0, 0}, size))
}

func frame(kind byte, payload string) string { return header(kind, uint32(len(payload))) + payload }

func split(r io.Reader) (stdout, stderr string, err error) {
	var errs strings.Builder
	out, err := io.ReadAll(demux.NewReader(r, &errs))
	return string(out), errs.String(), err
}

func TestReaderSeparatesStreams(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for name, tt := range map[string]struct {
		stream, stdout, stderr string
		err                    error
	}{
		"no frames":            {},
		"interleaved":          {frame(1, "a") + frame(2, "b") + frame(1, "c"), "ac", "b", nil},
		"empty frames":         {frame(1, "") + frame(2, "") + frame(1, "a"), "a", "", nil},
		"stdin is stdout":      {frame(0, "a"), "a", "", nil},
		"long frames":          {frame(2, long) + frame(1, long), long, long, nil},
		"payload like a frame": {frame(1, frame(2, "a")), frame(2, "a"), "", nil},
		"cut header":           {frame(1, "a") + "\x01\x00", "a", "", io.ErrUnexpectedEOF},
		"header alone":         {header(1, 1), "", "", io.ErrUnexpectedEOF},
		"cut stdout":           {header(1, 3) + "ab", "ab", "", io.ErrUnexpectedEOF},
		"cut stderr":           {header(2, 3) + "ab", "", "ab", io.ErrUnexpectedEOF},
		"cut daemon error":     {header(3, 3) + "ab", "", "", io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			stdout, stderr, err := split(strings.NewReader(tt.stream))
			if stdout != tt.stdout || stderr != tt.stderr || !errors.Is(err, tt.err) {
				t.Errorf("got %.20q, %.20q, %v; want %.20q, %.20q, %v", stdout, stderr, err, tt.stdout, tt.stderr, tt.err)
			}
		})
	}
}

func TestBadHeaderEndsTheStream(t *testing.T) {
	for _, bad := range []string{header(4, 0), "\x01\x00\x01\x00\x00\x00\x00\x00", "HTTP/1.1"} {
		r := demux.NewReader(strings.NewReader(bad+frame(1, "a")), nil)
		for range 2 {
			if n, err := r.Read(make([]byte, 8)); n != 0 || err == nil || !strings.Contains(err.Error(), "not a frame header") {
				t.Errorf("after %q: Read = %d, %v", bad, n, err)
			}
		}
	}
}

func TestDaemonErrorIsBounded(t *testing.T) {
	for stream, want := range map[string]string{
		frame(3, "no such exec\n"):                            "no such exec",
		header(3, math.MaxUint32) + strings.Repeat("x", 9000): strings.Repeat("x", 4096),
	} {
		stdout, _, err := split(strings.NewReader(frame(1, "a") + stream))
		daemon, ok := errors.AsType[*demux.DaemonError](err)
		if stdout != "a" || !ok || daemon.Message != want || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, %.60v; want the daemon's %.20q", stdout, err, want)
		}
	}
}

func TestReaderPassesOnFailures(t *testing.T) {
	broken := errors.New("broken")
	for _, before := range []string{"", header(1, 5), header(2, 5)} {
		if _, _, err := split(io.MultiReader(strings.NewReader(before), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Errorf("source fails after %q: got %v", before, err)
		}
	}
	pr, pw := io.Pipe()
	pr.CloseWithError(broken)
	if _, err := io.ReadAll(demux.NewReader(strings.NewReader(frame(2, "a")), pw)); !errors.Is(err, broken) {
		t.Errorf("stderr fails: got %v", err)
	}
}

// On a live connection, looking at the next header would hold back a reply.
func TestReaderDoesNotReadAhead(t *testing.T) {
	src := strings.NewReader(frame(1, "ab") + frame(1, "c"))
	n, err := demux.NewReader(src, nil).Read(make([]byte, 64))
	if n != 2 || err != nil || src.Len() != 9 {
		t.Errorf("Read = %d, %v with %d bytes unread; want 2, nil and 9", n, err, src.Len())
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAnnouncedLengthIsNotAllocated(t *testing.T) {
	for kind := range byte(4) {
		if n := allocated(func() { _, _, _ = split(strings.NewReader(header(kind, math.MaxUint32) + "x")) }); n > 1<<20 {
			t.Errorf("frame type %d allocated %d bytes", kind, n)
		}
	}
}

func TestReadAllocatesNothing(t *testing.T) {
	r := demux.NewReader(strings.NewReader(strings.Repeat(frame(2, "e")+frame(1, "o"), 200)), nil)
	buf := make([]byte, 8)
	allocs := testing.AllocsPerRun(100, func() {
		if _, err := r.Read(buf); err != nil {
			t.Fatal(err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations a Read", allocs)
	}
}

func TestAnyCutYieldsAPrefixAndIsReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream string
		var want [3]string
		ends := map[int]bool{0: true}
		for _, payload := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "payloads") {
			kind := rapid.ByteRange(1, 2).Draw(t, "type")
			stream += frame(kind, string(payload))
			want[kind] += string(payload)
			ends[len(stream)] = true
		}
		wrap := rapid.SampledFrom([]func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}).Draw(t, "reader")

		stdout, stderr, err := split(wrap(strings.NewReader(stream)))
		if stdout != want[1] || stderr != want[2] || err != nil {
			t.Fatalf("whole stream: got %q, %q, %v", stdout, stderr, err)
		}
		cut := rapid.IntRange(0, len(stream)).Draw(t, "cut")
		stdout, stderr, err = split(wrap(strings.NewReader(stream[:cut])))
		if !strings.HasPrefix(want[1], stdout) || !strings.HasPrefix(want[2], stderr) || errors.Is(err, io.ErrUnexpectedEOF) == ends[cut] {
			t.Fatalf("cut stream: got %q, %q, %v", stdout, stderr, err)
		}
	})
}

// splitWhole is the format's plain reading, for a stream that is all in memory.
func splitWhole(data []byte) (stdout, stderr string, ok bool) {
	for len(data) > 0 {
		if len(data) < 8 || data[0] > 2 || string(data[1:4]) != "\x00\x00\x00" {
			return stdout, stderr, false
		}
		size := int64(binary.BigEndian.Uint32(data[4:]))
		payload := data[8:][:min(size, int64(len(data)-8))]
		if data[0] == 2 {
			stderr += string(payload)
		} else {
			stdout += string(payload)
		}
		if int64(len(payload)) < size {
			return stdout, stderr, false
		}
		data = data[8+size:]
	}
	return stdout, stderr, true
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(frame(1, "out") + frame(2, "err") + frame(3, "daemon")))
	f.Add([]byte(header(1, math.MaxUint32)))
	f.Fuzz(func(t *testing.T, data []byte) {
		stdout, stderr, err := split(iotest.HalfReader(bytes.NewReader(data)))
		wantOut, wantErr, ok := splitWhole(data)
		if stdout != wantOut || stderr != wantErr || ok != (err == nil) {
			t.Errorf("got %q, %q, %v; want %q, %q, ok %v", stdout, stderr, err, wantOut, wantErr, ok)
		}
	})
}
