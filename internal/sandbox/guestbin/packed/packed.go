// Package packed is the file format of a guest build: a gzip file whose header comment is a JSON
// [Stamp]. One rename therefore replaces an executable and its description together, and zcat is
// enough to inspect it.
package packed

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
)

const version = 1

// Archs lists the architectures that the guest is built for, by GOARCH name.
var Archs = []string{"amd64", "arm64"}

// Name returns the file name of the build for arch.
func Name(arch string) string { return "guest-" + arch + ".gz" }

// Stamp says what an executable is and what it was made from.
type Stamp struct {
	Version int    `json:"v"`
	SHA256  string `json:"sha256"` // of the executable
	Inputs  string `json:"inputs"` // fingerprint of its sources, modules and build settings
	Go      string `json:"go"`     // toolchain that compiled it
}

// Pack compresses exe, and stamps it with its inputs' fingerprint and its toolchain.
func Pack(exe []byte, inputs, goVersion string) ([]byte, error) {
	stamp, err := json.Marshal(Stamp{Version: version, SHA256: digest(exe), Inputs: inputs, Go: goVersion})
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	zw, err := gzip.NewWriterLevel(&buf, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	zw.Comment = string(stamp)
	if _, err := zw.Write(exe); err != nil {
		return nil, err
	}
	if err := zw.Close(); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

// ReadStamp returns a build's stamp without decompressing it.
func ReadStamp(fsys fs.FS, path string) (Stamp, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return Stamp{}, err
	}
	defer f.Close()
	stamp, _, err := readHeader(f)
	if err != nil {
		return Stamp{}, fmt.Errorf("%s: %w", path, err)
	}
	return stamp, nil
}

// ReadExecutable returns a build's executable, or an error if it is not the one that was stamped.
func ReadExecutable(fsys fs.FS, path string) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	stamp, body, err := readHeader(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	exe, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if got := digest(exe); got != stamp.SHA256 {
		return nil, fmt.Errorf("%s: SHA-256 is %s, but the stamp says %s", path, got, stamp.SHA256)
	}
	return exe, nil
}

func readHeader(r io.Reader) (Stamp, io.Reader, error) {
	zr, err := gzip.NewReader(r)
	if err != nil {
		return Stamp{}, nil, err
	}
	var stamp Stamp
	if err := json.Unmarshal([]byte(zr.Comment), &stamp); err != nil {
		return Stamp{}, nil, fmt.Errorf("bad stamp: %w", err)
	}
	if stamp.Version != version {
		return Stamp{}, nil, fmt.Errorf("stamp has version %d, want %d", stamp.Version, version)
	}
	if len(stamp.SHA256) != 2*sha256.Size {
		return Stamp{}, nil, fmt.Errorf("bad stamp: %q is not a SHA-256", stamp.SHA256)
	}
	return stamp, zr, nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
