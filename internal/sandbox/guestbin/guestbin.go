// Package guestbin embeds the guest's Linux executables, so that a host needs no compiler and no
// download to put one in a container.
//
// `make guest` rebuilds them, and `make check-guest` fails when they are stale.
package guestbin

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/guestbin/packed"
)

//go:generate go run ./gen

// The pattern leaves out a build that is being written, whose name ends in digits.
//
//go:embed builds/*.??
var builds embed.FS

const hashDigits = 16

// Build is the guest for one architecture.
type Build struct {
	// Hash names this build: the first hex digits of the executable's SHA-256.
	Hash string

	fsys fs.FS
	path string
}

// Load returns the guest for arch, a GOARCH name. It reads only the build's header.
func Load(arch string) (Build, error) {
	return load(builds, arch)
}

func load(fsys fs.FS, arch string) (Build, error) {
	if !slices.Contains(packed.Archs, arch) {
		return Build{}, fmt.Errorf("no guest for architecture %q: use an image for %s", arch, strings.Join(packed.Archs, " or "))
	}
	path := "builds/" + packed.Name(arch)
	stamp, err := packed.ReadStamp(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return Build{}, fmt.Errorf("this program was compiled without the %s guest: run `make guest` and compile it again", arch)
	}
	if err != nil {
		return Build{}, fmt.Errorf("embedded guest: %w", err)
	}
	return Build{Hash: stamp.SHA256[:hashDigits], fsys: fsys, path: path}, nil
}

// Bytes decompresses the executable and checks it against its hash. Each call returns a new slice.
func (b Build) Bytes() ([]byte, error) {
	if b.fsys == nil {
		return nil, errors.New("guest build was not loaded")
	}
	exe, err := packed.ReadExecutable(b.fsys, b.path)
	if err != nil {
		return nil, fmt.Errorf("embedded guest: %w", err)
	}
	return exe, nil
}
