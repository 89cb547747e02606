//go:build linux

package main

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
)

// startupPrefixes begin the variables that the loader, the C library, Python or a
// numeric library reads once, as it starts.
var startupPrefixes = []string{
	"PYTHON", "_PYTHON", "__PYVENV", "HOME", "LD_", "GLIBC_", "MALLOC_", "MIMALLOC_", "LANG", "LC_", "LOCPATH", "GCONV_", "TZ",
	"OPENSSL_", "OMP_", "GOMP_", "KMP_", "OPENBLAS_", "GOTO", "MKL_",
}

// startupReads knows which variables an interpreter's start may have depended on.
type startupReads struct {
	recorded  []string // what its modules read through os.environ
	libraries []string // that they loaded, which may call getenv
	searched  map[string]bool
}

func newStartupReads(report []string) *startupReads {
	reads := &startupReads{searched: map[string]bool{}}
	for _, field := range report {
		if name, ok := strings.CutPrefix(field, "v"); ok {
			reads.recorded = append(reads.recorded, name)
		} else if path, ok := strings.CutPrefix(field, "l"); ok {
			reads.libraries = append(reads.libraries, path)
		}
	}
	return reads
}

// differ reports whether two sorted environments differ in such a variable.
func (r *startupReads) differ(a, b []string) bool {
	lacks := func(env, other []string) bool {
		return slices.ContainsFunc(other, func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			_, same := slices.BinarySearch(env, entry)
			return !same && r.includes(name)
		})
	}
	return lacks(a, b) || lacks(b, a)
}

func (r *startupReads) includes(name string) bool {
	const anyVariable, maxSearches = "=", 256
	if slices.Contains(r.recorded, name) || slices.Contains(r.recorded, anyVariable) ||
		slices.ContainsFunc(startupPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return true
	}
	// A library's variables have its name and an underscore in front. Any word could occur by chance.
	if !strings.Contains(name, "_") || len(r.libraries) == 0 {
		return false
	}
	found, known := r.searched[name]
	if !known {
		if len(r.searched) == maxSearches {
			clear(r.searched)
		}
		found = slices.ContainsFunc(r.libraries, func(path string) bool { return fileMayHold(path, []byte(name+"\x00")) })
		r.searched[name] = found
	}
	return found
}

func fileMayHold(path string, text []byte) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	const step = 256 << 10
	buffer := make([]byte, step+len(text))
	for offset := int64(0); ; offset += step {
		n, err := file.ReadAt(buffer, offset)
		if found := bytes.Contains(buffer[:n], text); found || err != nil {
			return found || err != io.EOF
		}
	}
}
