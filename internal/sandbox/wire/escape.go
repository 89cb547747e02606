package wire

import (
	"bytes"
	"io"
)

// Podman holds back a lone 0x10 on an exec's stdin, and ends the stream if a
// lone 0x11 follows. So 0x10, and the escape byte itself, are sent as the escape
// byte and then their own value with one bit flipped.
const (
	detachByte = 0x10
	escapeByte = 0xf7 // in no UTF-8 text
	escapeFlip = 0x40
)

type escaper struct {
	w   io.Writer
	buf []byte
}

func (e *escaper) Write(p []byte) (int, error) {
	out := e.buf[:0]
	from := 0
	detach, escape := indexFrom(p, 0, detachByte), indexFrom(p, 0, escapeByte)
	for at := min(detach, escape); at < len(p); at = min(detach, escape) {
		out = append(append(out, p[from:at]...), escapeByte, p[at]^escapeFlip)
		from = at + 1
		if at == detach {
			detach = indexFrom(p, from, detachByte)
		} else {
			escape = indexFrom(p, from, escapeByte)
		}
	}
	e.buf = append(out, p[from:]...)
	if _, err := e.w.Write(e.buf); err != nil {
		return 0, err
	}
	return len(p), nil
}

// indexFrom returns the first index of b at or after from, or len(p).
func indexFrom(p []byte, from int, b byte) int {
	if i := bytes.IndexByte(p[from:], b); i >= 0 {
		return from + i
	}
	return len(p)
}

type unescaper struct {
	r       io.Reader
	pending bool // the last byte read was the escape byte
}

func (u *unescaper) Read(p []byte) (int, error) {
	for {
		n, err := u.r.Read(p)
		out := 0
		for from := 0; from < n; {
			if u.pending {
				p[from] ^= escapeFlip
				p[out], out, from = p[from], out+1, from+1
			}
			at := indexFrom(p[:n], from, escapeByte)
			out += copy(p[out:], p[from:at])
			u.pending, from = at < n, at+1
		}
		if out > 0 || n == 0 || err != nil {
			return out, err
		}
	}
}
