package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Version rises with every change that an older guest would misread, and
// with every fix that a running workspace must get.
const Version = 7

const (
	modePlain   = "plain"
	modeEscaped = "escaped"
)

// ErrSilent means that a new stream ended without a word.
var ErrSilent = errors.New("the guest did not answer")

// greetGuest returns the guest's version. An engine that cannot start the
// guest prints why in its place, so anything else is quoted in the error.
func greetGuest(r *bufio.Reader, w io.Writer, escape bool) (int, error) {
	mode := modePlain
	if escape {
		mode = modeEscaped
	}
	// If this write fails, the read below has the better explanation.
	_, _ = fmt.Fprintf(w, "warmpool %d %s\n", Version, mode)

	line, err := r.ReadSlice('\n')
	var version int
	if _, scanErr := fmt.Sscanf(string(line), "warmpool %d\n", &version); err == nil && scanErr == nil {
		return version, nil
	}
	if text := bytes.TrimSpace(line); len(text) > 0 {
		return 0, fmt.Errorf("the guest did not answer: %.400q", text)
	}
	return 0, fmt.Errorf("%w: %w", ErrSilent, noEOF(err))
}

// greetHost reports whether the host will escape what it sends.
func greetHost(r *bufio.Reader, w io.Writer) (bool, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return false, err
	}
	var version int
	var mode string
	if _, err := fmt.Sscanf(string(line), "warmpool %d %s\n", &version, &mode); err != nil {
		return false, fmt.Errorf("%w: greeting %.100q", ErrViolation, line)
	}
	_, err = fmt.Fprintf(w, "warmpool %d\n", Version)
	return mode == modeEscaped, err
}
