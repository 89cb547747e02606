package script

import (
	"archive/zip"
	"context"
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/python"
)

// A runner is the program that loads a script and speaks for it. It is an
// argument, so it needs no file; the script itself comes over the control channel.
var (
	//go:embed runner.js
	jsRunner string
	//go:embed runner.py
	pythonRunner string
	//go:embed worker.py
	pythonWorker string
)

// workerArchive returns, in hex, a zip file in which Python finds worker.py as
// the module "script". It is not compressed, so Python needs no zlib.
var workerArchive = sync.OnceValue(func() string {
	var text strings.Builder // it takes every write, so nothing below can fail
	archive := zip.NewWriter(hex.NewEncoder(&text))
	file, _ := archive.CreateHeader(&zip.FileHeader{Name: "script.py", Method: zip.Store})
	_, _ = io.WriteString(file, pythonWorker)
	_ = archive.Close()
	return text.String()
})

type interpreter struct {
	name   string
	runner []string
}

var (
	jsInterpreters = []interpreter{{"node", []string{"-e", jsRunner}}, {"bun", []string{"-e", jsRunner}}}
	interpreters   = map[Language][]interpreter{
		JavaScript: jsInterpreters,
		TypeScript: jsInterpreters,
		Python:     {{"python3", python.Args(python.Module{Name: "runner", Source: pythonRunner})}},
	}
)

func (i interpreter) args(flags []string) []string {
	return slices.Concat([]string{i.name}, flags, i.runner)
}

func interpreterNames(language Language) string {
	var names []string
	for _, i := range interpreters[language] {
		names = append(names, i.name)
	}
	return strings.Join(names, " or ")
}

// hideAbsence keeps the guest's word that an interpreter is missing out of a
// script's output: another may be there.
func (i interpreter) hideAbsence(w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return &withoutFirst{w: w, text: "warmpool: " + i.name + ": command not found\n"}
}

type withoutFirst struct {
	w    io.Writer
	text string
}

func (f *withoutFirst) Write(p []byte) (int, error) {
	text := f.text
	if f.text = ""; text != "" && string(p) == text {
		return len(p), nil
	}
	return f.w.Write(p)
}

// nodeHeapMiB is as a container's default memory.
const nodeHeapMiB = container.DefaultMemory >> 20

const nodeProbe = `JSON.stringify({
	flags: [...process.allowedNodeEnvironmentFlags], folders: [process.cwd(), os.tmpdir(), os.homedir()],
})`

// restrictNode returns those of node's own restraints that this version has, and their names.
func restrictNode(ctx context.Context, target Target, s *Script) (flags, names []string, err error) {
	res, err := target.Exec(ctx, container.Cmd{Args: []string{"node", "-p", nodeProbe}, Env: s.Env, Dir: s.Dir})
	if err != nil || res.ExitCode == 127 {
		return nil, nil, err
	}
	var node struct{ Flags, Folders []string }
	if err := json.Unmarshal(res.Stdout, &node); err != nil {
		return nil, nil, notRun(fmt.Errorf("ask node what it can restrict: %w: %.300s", err, res.Stderr))
	}
	add := func(name, flag string, more ...string) bool {
		bare, _, _ := strings.Cut(flag, "=")
		known := slices.Contains(node.Flags, bare)
		if known {
			flags, names = append(append(flags, flag), more...), append(names, name)
		}
		return known
	}
	var access []string
	for _, folder := range node.Folders {
		access = append(access, "--allow-fs-read="+folder, "--allow-fs-write="+folder)
	}
	if !add("permissions", "--permission", access...) {
		add("permissions", "--experimental-permission", append(access, "--no-warnings")...)
	}
	add("no-addons", "--no-addons")
	add("no-eval", "--disallow-code-generation-from-strings")
	add("heap-cap", fmt.Sprint("--max-old-space-size=", nodeHeapMiB))
	return flags, names, nil
}
