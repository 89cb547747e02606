// Package python has the programs that warmpool runs on an image's own Python, 3.8
// or later. They are passed as arguments or on stdin, so they need no file.
//
// bootstrap.py loads any of them. interpreter.py, cell.py and displays.py run cells.
// The other files are the fork server, which forkserver.py describes.
package python

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"sync"
)

var (
	//go:embed bootstrap.py
	bootstrap string
	//go:embed libc.py
	libc string
	//go:embed ending.py
	ending string
	//go:embed startup.py
	startup string
	//go:embed program.py
	program string
	//go:embed orphan.py
	orphan string
	//go:embed child.py
	child string
	//go:embed forkserver.py
	forkServer string
	//go:embed cell.py
	cell string
	//go:embed displays.py
	displays string
	//go:embed interpreter.py
	interpreter string
)

// Module is a part of a program. It may import those that come before it.
type Module struct{ Name, Source string }

// Args returns the arguments that have an interpreter load modules, and call the
// last one's main. Any that follow are the program's own.
func Args(modules ...Module) []string {
	args := []string{"-c", bootstrap}
	for _, m := range modules {
		args = append(args, m.Name, m.Source)
	}
	return append(args, "--")
}

// ForkServer returns the arguments of a fork server that has imported the named modules.
func ForkServer(imports []string) []string {
	return append(Args(
		Module{"libc", libc}, Module{"ending", ending}, Module{"startup", startup}, Module{"program", program},
		Module{"orphan", orphan}, Module{"child", child}, Module{"forkserver", forkServer},
	), imports...)
}

// Interpreter returns the stdin that makes `python3 -` run cells. As arguments, it would fill
// every listing of processes.
var Interpreter = sync.OnceValue(func() []byte {
	args := Args(Module{"cell", cell}, Module{"displays", displays}, Module{"interpreter", interpreter})
	list, _ := json.Marshal(args[2:]) // Python reads it as a list too
	return fmt.Appendf(nil, "import sys; sys.argv[1:] = %s\n%s", list, bootstrap)
})
