package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"
	"testing/iotest"
)

// muxFrame returns a yamux frame for the first stream that a host opens.
func muxFrame(frameType, flags byte, length uint32, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0, frameType, 0, flags, 0, 0, 0, 1}, length), body...)
}

func dataFrame(body []byte) []byte { return muxFrame(muxTypeData, 0, uint32(len(body)), body) }

// script is a peer that says its piece once it has been spoken to, and hangs up at its end.
type script struct {
	greeting, piece io.Reader
	writes          chan struct{}
	waitFor         int
}

func newScript(greeting string, waitFor int, piece io.Reader) *script {
	return &script{bytes.NewReader([]byte(greeting)), piece, make(chan struct{}, waitFor), waitFor}
}

func (s *script) Read(p []byte) (int, error) {
	if n, _ := s.greeting.Read(p); n > 0 {
		return n, nil
	}
	for ; s.waitFor > 0; s.waitFor-- {
		<-s.writes
	}
	return s.piece.Read(p)
}

func (s *script) Write(p []byte) (int, error) {
	select {
	case s.writes <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (s *script) Close() error {
	if piece, ok := s.piece.(io.Closer); ok {
		return piece.Close()
	}
	return nil
}

func callScript(t *testing.T, piece io.Reader) (*Reply, error) {
	t.Helper()
	const greetingOpenRequest = 3
	client, err := Connect(t.Context(), newScript("warmpool 1\n", greetingOpenRequest, piece), false)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Fail(errClosed)
	return client.Call(t.Context(), &Request{Op: OpPing}, IO{}, 0)
}

var hostile = map[string][]byte{
	"a huge reply":          dataFrame([]byte{byte(kindReply), 0xff, 0xff, 0xff, 0xff}),
	"huge output":           dataFrame([]byte{byte(kindStdout), 0x7f, 0, 0, 0}),
	"a huge array":          dataFrame([]byte{byte(kindReply), 0, 0, 0, 9, 0x9b, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}),
	"a frame of the host's": dataFrame([]byte{byte(kindInput), 0, 0, 0, 0}),
	"a huge mux frame":      muxFrame(muxTypeData, 0, 1<<31, nil),
	"a ping":                muxFrame(muxTypePing, muxFlagSYN, 0, nil),
	"a stream of its own":   muxFrame(1, muxFlagSYN, 0, nil),
	"text":                  []byte("this is no protocol at all"),
}

func TestAHostileGuestEndsTheSession(t *testing.T) {
	for name, piece := range hostile {
		// The guest stays, or its hanging up could end the call first.
		from, to := io.Pipe()
		go to.Write(piece) //nolint:errcheck // the host stops reading at the violation
		if reply, err := callScript(t, from); reply != nil || !errors.Is(err, ErrViolation) {
			t.Errorf("%s: got %+v, %v", name, reply, err)
		}
	}
}

func FuzzClient(f *testing.F) {
	f.Add(dataFrame(must(encode(kindReply, &Reply{Exit: &Exit{Code: 1}, Stdout: []byte("x"), Files: []FileInfo{{}}}))))
	for _, piece := range hostile {
		f.Add(piece)
	}
	f.Fuzz(func(t *testing.T, piece []byte) {
		if reply, err := callScript(t, bytes.NewReader(piece)); (reply == nil) == (err == nil) {
			t.Errorf("got %+v and %v; want exactly one", reply, err)
		}
	})
}

func FuzzServer(f *testing.F) {
	request := must(encode(kindRequest, &Request{Op: OpWrite, More: true}))
	f.Add(append(muxFrame(1, muxFlagSYN, 0, nil), dataFrame(append(request, byte(kindEnd), 0, 0, 0, 0))...))
	f.Fuzz(func(t *testing.T, piece []byte) {
		if err := Serve(newScript("warmpool 1 plain\n", 0, bytes.NewReader(piece)), echo); err != nil {
			t.Error(err)
		}
	})
}

func FuzzEscape(f *testing.F) {
	f.Add([]byte{detachByte, 0x11, escapeByte, escapeByte ^ escapeFlip, detachByte ^ escapeFlip, escapeByte, detachByte})
	f.Fuzz(func(t *testing.T, data []byte) {
		var sent bytes.Buffer
		if _, err := (&escaper{w: &sent}).Write(data); err != nil || bytes.IndexByte(sent.Bytes(), detachByte) >= 0 {
			t.Fatalf("sent %x, %v", sent.Bytes(), err)
		}
		for _, r := range []io.Reader{bytes.NewReader(sent.Bytes()), iotest.OneByteReader(bytes.NewReader(sent.Bytes()))} {
			if got, err := io.ReadAll(&unescaper{r: r}); err != nil || !bytes.Equal(got, data) {
				t.Errorf("got %x, %v; want %x", got, err, data)
			}
		}
	})
}
