package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/warmpool/warmpool/internal/front/batch"
)

// jobFile is a batch's input.
type jobFile struct {
	io.ReadCloser
	name string
	file *os.File    // nil if stdin is no file
	info fs.FileInfo // of file
}

func (a *app) openInput(name string) (*jobFile, error) {
	in := &jobFile{ReadCloser: io.NopCloser(a.stdin), name: "stdin"}
	in.file, _ = a.stdin.(*os.File)
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		in = &jobFile{ReadCloser: file, name: name, file: file}
	}
	if in.file != nil {
		in.info, _ = in.file.Stat() // without it, reading tells what is wrong
	}
	if in.info != nil && in.info.IsDir() {
		return nil, errors.Join(fmt.Errorf("%s is a folder; want a file of jobs", in.name), in.Close())
	}
	return in, nil
}

func (a *app) openOutput(flags *batchFlags, input *jobFile) (batch.Output, error) {
	path := flags.output
	if path == "" || path == "-" {
		if flags.resume {
			return nil, errors.New("--resume needs --output FILE")
		}
		return batch.NewStream(a.stdout, flags.keepOrder), nil
	}
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("--output %s is a folder; want a file", path)
	case err == nil && !info.Mode().IsRegular():
		return openDevice(path, flags)
	case err == nil && input.info != nil && os.SameFile(info, input.info):
		return nil, fmt.Errorf("--output %s is the job file itself", path)
	}
	return batch.OpenFile(path, flags.resume, flags.keepOrder)
}

// device is a pipe or the like that --output names.
type device struct {
	batch.Output
	file *os.File
}

func openDevice(path string, flags *batchFlags) (batch.Output, error) {
	if flags.resume {
		return nil, fmt.Errorf("--resume needs a regular file, and %s is none", path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	return device{batch.NewStream(file, flags.keepOrder), file}, nil
}

func (d device) Close() error { return errors.Join(d.Output.Close(), d.file.Close()) }
