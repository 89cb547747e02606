//go:build linux

package main

import (
	"io"
	"os"
	"path"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
)

// dropBytecode removes what Python has compiled from the files in written,
// except bytecode that is among them. Python takes a source for unchanged if it
// has the same size and the same time in whole seconds, and file calls are
// faster than that. Moving the time instead would mislead make.
func (g *guest) dropBytecode(written map[string]bool) {
	dirs := map[string]bool{}
	for name := range written {
		if dir, base := path.Split(name); path.Ext(base) == ".py" {
			dirs[dir] = true
		}
	}
	for dir := range dirs {
		caches := []string{dir + "__pycache__"}
		if prefix := g.env["PYTHONPYCACHEPREFIX"]; prefix != "" {
			caches = append(caches, path.Join(g.resolve(prefix), dir))
		}
		for _, cache := range caches {
			entries, _ := os.ReadDir(cache) // there is usually none
			for _, entry := range entries {
				// As in m.cpython-313.opt-1.pyc, or pytest's m.cpython-313-pytest-8.3.4.pyc.
				module, _, _ := strings.Cut(entry.Name(), ".")
				if name := cache + "/" + entry.Name(); path.Ext(name) == ".pyc" && written[dir+module+".py"] && !written[name] {
					_ = os.Remove(name)
				}
			}
		}
	}
}

// unpack extracts an archive into dir, and leaves no stale bytecode there.
func (g *guest) unpack(dir string, r io.Reader) error {
	written := map[string]bool{}
	defer g.dropBytecode(written)
	return archive.Unpack(dir, r, archive.Options{Created: func(rel string) {
		if ext := path.Ext(rel); ext == ".py" || ext == ".pyc" {
			written[dir+"/"+rel] = true
		}
	}})
}
