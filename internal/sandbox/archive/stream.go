package archive

import (
	"bufio"
	"cmp"
	"errors"
	"io"
)

const streamBuffer = 128 << 10

// errOtherEnd stops one end of a copy because the other has failed.
var errOtherEnd = errors.New("the other end of the copy failed")

// Send gives consume an archive of dir's contents, as [Pack] makes it.
func Send(dir string, consume func(io.Reader) error) error {
	return Pipe(func(w io.Writer) error {
		buffered := bufio.NewWriterSize(w, streamBuffer)
		if err := Pack(buffered, dir); err != nil {
			return err
		}
		return buffered.Flush()
	}, consume)
}

// Receive unpacks the archive that produce writes into dir. If produce fails
// before it has written anything, dir is not created.
func Receive(dir string, produce func(io.Writer) error) error {
	return Pipe(produce, func(r io.Reader) error {
		buffered := bufio.NewReader(r)
		if _, err := buffered.Peek(1); err != nil {
			return err
		}
		if err := Unpack(dir, buffered, Options{stageAll: true}); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, io.LimitReader(buffered, streamBuffer)) // padding, then the end
		return err
	})
}

// Pipe runs both ends of a copy, and returns the error of the first to fail.
func Pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	r, w := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(w)
		w.CloseWithError(err)
		produced <- err
	}()
	consumeErr := consume(r)
	r.CloseWithError(errOtherEnd)
	if err := <-produced; !errors.Is(err, errOtherEnd) {
		return cmp.Or(err, consumeErr)
	}
	return consumeErr
}
