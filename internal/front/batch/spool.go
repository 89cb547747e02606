package batch

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
)

// scratch is a temporary file that is made at its first write.
type scratch struct {
	file *os.File
}

func (s *scratch) WriteAt(p []byte, offset int64) (int, error) {
	if s.file == nil {
		file, err := os.CreateTemp("", "warmpool-batch-")
		if err != nil {
			return 0, err
		}
		s.file = file
		_ = os.Remove(file.Name()) // so a SIGKILL leaves nothing; Windows refuses until it is closed
	}
	return s.file.WriteAt(p, offset)
}

func (s *scratch) ReadAt(p []byte, offset int64) (int, error) {
	if s.file == nil {
		return 0, io.EOF
	}
	return s.file.ReadAt(p, offset)
}

func (s *scratch) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
		if runtime.GOOS == "windows" {
			_ = os.Remove(s.file.Name())
		}
		s.file = nil
	}
}

// span is where some bytes are in a file. The zero span is nowhere.
type span struct {
	Offset, Size int64
}

func (s span) read(file io.ReaderAt) ([]byte, error) {
	data := make([]byte, s.Size)
	_, err := file.ReadAt(data, s.Offset)
	return data, err
}

// table is an array on disk, for what is known about every job without memory
// growing with the batch. T has a fixed size, and is zero where it was not set.
type table[T any] struct {
	scratch
	length int
}

func (t *table[T]) set(i int, row T) error {
	data, err := binary.Append(nil, binary.LittleEndian, row)
	if err == nil {
		_, err = t.WriteAt(data, int64(i)*int64(len(data)))
	}
	t.length = max(t.length, i+1)
	return err
}

func (t *table[T]) get(i int) (row T, err error) {
	size := int64(binary.Size(row))
	err = binary.Read(io.NewSectionReader(t, int64(i)*size, size), binary.LittleEndian, &row)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return row, err
}

// spool holds byte strings on disk.
type spool struct {
	scratch
	size int64
}

func (s *spool) add(data []byte) (span, error) {
	at := span{s.size, int64(len(data))}
	_, err := s.WriteAt(data, at.Offset)
	s.size += at.Size
	return at, err
}
