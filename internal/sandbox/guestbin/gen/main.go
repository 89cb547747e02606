// Command gen rebuilds the guest's embedded executables when their inputs have changed. With -check
// it writes nothing, and fails when they are stale.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"

	"github.com/warmpool/warmpool/internal/sandbox/guestbin/packed"
)

const (
	guestPackage = "./internal/guest"
	buildsDir    = "internal/sandbox/guestbin/builds"
)

func main() {
	check := flag.Bool("check", false, "fail if a build is stale, and write nothing")
	flag.Parse()
	step := update
	if *check {
		step = verify
	}
	if err := run(".", step, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}
}

// run applies step to every architecture of the module that contains dir.
func run(dir string, step func(target, io.Writer) error, log io.Writer) error {
	tc, err := findToolchain(dir)
	if err != nil {
		return err
	}
	for _, arch := range packed.Archs {
		if err := step(target{tc, arch}, log); err != nil {
			return fmt.Errorf("%s: %w", arch, err)
		}
	}
	return nil
}

// update rebuilds t unless its build is intact and was made from today's inputs.
func update(t target, log io.Writer) error {
	inputs, err := t.fingerprint()
	if err != nil {
		return err
	}
	if _, _, err := current(t, inputs); err == nil {
		return nil
	}
	exe, err := t.compile()
	if err != nil {
		return err
	}
	after, err := t.fingerprint()
	if err != nil {
		return err
	}
	if after != inputs {
		return errors.New("the sources changed while they were compiled: run `make guest` again")
	}
	data, err := packed.Pack(exe, inputs, t.version)
	if err != nil {
		return err
	}
	if err := replaceFile(filepath.Join(t.root, buildsDir, packed.Name(t.arch)), data); err != nil {
		return err
	}
	fmt.Fprintf(log, "guest: built %s, %d KiB compressed\n", t.arch, len(data)/1024)
	return nil
}

// verify fails if t's build is stale. With the toolchain that made the build, it also proves that
// the sources compile to those very bytes.
func verify(t target, log io.Writer) error {
	inputs, err := t.fingerprint()
	if err != nil {
		return err
	}
	stamp, exe, err := current(t, inputs)
	if err != nil {
		return fmt.Errorf("%w: run `make guest` and commit %s", err, buildsDir)
	}
	if stamp.Go != t.version {
		fmt.Fprintf(log, "guest: %s is up to date; bytes not compared, since %s built it and this is %s\n", t.arch, stamp.Go, t.version)
		return nil
	}
	rebuilt, err := t.compile()
	if err != nil {
		return err
	}
	if !bytes.Equal(exe, rebuilt) {
		return fmt.Errorf("the build differs from a rebuild: delete %s/%s and run `make guest`", buildsDir, packed.Name(t.arch))
	}
	fmt.Fprintf(log, "guest: %s is up to date, and identical to a rebuild\n", t.arch)
	return nil
}

// current returns t's stored build, or the reason why it does not stand for inputs.
func current(t target, inputs string) (packed.Stamp, []byte, error) {
	fsys, path := os.DirFS(t.root), buildsDir+"/"+packed.Name(t.arch)
	stamp, err := packed.ReadStamp(fsys, path)
	if err != nil {
		return stamp, nil, err
	}
	if stamp.Inputs != inputs {
		return stamp, nil, errors.New("the build is stale")
	}
	exe, err := packed.ReadExecutable(fsys, path)
	return stamp, exe, err
}

func replaceFile(path string, data []byte) error {
	return errors.Join(atomic.WriteFile(path, bytes.NewReader(data)), os.Chmod(path, 0o644))
}
