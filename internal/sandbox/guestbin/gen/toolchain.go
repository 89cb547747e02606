package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

var (
	buildFlags = []string{"-trimpath", "-buildvcs=false", "-pgo=off", "-ldflags=-s -w -buildid="}

	// buildEnv fixes every setting that reaches the executable. An empty variable would fall back
	// to what `go env -w` stored, hence GOENV=off.
	buildEnv = []string{
		"GOENV=off", "GOFLAGS=", "GOEXPERIMENT=", "GOWORK=off", "GOFIPS140=off",
		"CGO_ENABLED=0", "GOOS=linux", "GOAMD64=v1", "GOARM64=v8.0",
	}

	// inheritedSettings say where modules and toolchains come from, so they survive GOENV=off.
	inheritedSettings = []string{
		"GOAUTH", "GOCACHE", "GOINSECURE", "GOMODCACHE", "GONOPROXY", "GONOSUMDB",
		"GOPRIVATE", "GOPROXY", "GOSUMDB", "GOTMPDIR", "GOTOOLCHAIN",
	}
)

// toolchain is the go command, set up for one module.
type toolchain struct {
	root    string
	version string
	env     []string
}

func findToolchain(dir string) (toolchain, error) {
	out, err := runGo(dir, nil, append([]string{"env", "-json", "GOMOD", "GOVERSION"}, inheritedSettings...))
	if err != nil {
		return toolchain{}, err
	}
	var settings map[string]string
	if err := json.Unmarshal(out, &settings); err != nil {
		return toolchain{}, fmt.Errorf("go env: %w", err)
	}
	if filepath.Base(settings["GOMOD"]) != "go.mod" {
		return toolchain{}, errors.New("not inside a Go module: run `make guest` in the checkout")
	}
	tc := toolchain{root: filepath.Dir(settings["GOMOD"]), version: settings["GOVERSION"], env: slices.Clone(buildEnv)}
	for _, name := range inheritedSettings {
		tc.env = append(tc.env, name+"="+settings[name])
	}
	return tc, nil
}

func runGo(dir string, env, args []string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// target is the guest for one architecture.
type target struct {
	toolchain
	arch string
}

func (t target) run(verb string, flags ...string) ([]byte, error) {
	env := slices.Concat(t.env, []string{"GOARCH=" + t.arch})
	return runGo(t.root, env, slices.Concat([]string{verb}, buildFlags, flags, []string{guestPackage}))
}

func (t target) compile() ([]byte, error) {
	dir, err := os.MkdirTemp("", "warmpool-guest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "guest")
	if _, err := t.run("build", "-o", path); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// listedPackage holds the fields of `go list -json` that a fingerprint needs.
type listedPackage struct {
	ImportPath, Dir                     string
	GoFiles, SFiles, HFiles, EmbedFiles []string
	Module                              *listedModule // nil for the standard library
}

type listedModule struct {
	Path, Version, GoVersion string
	Replace                  *listedModule
}

// fingerprint digests the build settings, the local files that the guest is compiled from and the
// versions of the other modules that it links. It leaves the toolchain out, so that contributors
// with different Go releases do not take turns to replace the builds.
func (t target) fingerprint() (string, error) {
	out, err := t.run("list", "-deps", "-json=ImportPath,Dir,GoFiles,SFiles,HFiles,EmbedFiles,Module")
	if err != nil {
		return "", err
	}
	var lines []string
	for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
		var pkg listedPackage
		if err := dec.Decode(&pkg); err != nil {
			return "", fmt.Errorf("go list: %w", err)
		}
		inputs, err := pkg.inputs()
		if err != nil {
			return "", err
		}
		lines = append(lines, inputs...)
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q", t.arch, buildFlags, buildEnv, lines))), nil
}

// inputs describes what p adds to the executable, a line for each part.
func (p listedPackage) inputs() ([]string, error) {
	mod := p.Module
	if mod == nil {
		return nil, nil
	}
	if mod.Replace != nil {
		mod = mod.Replace
	}
	if mod.Version != "" {
		return []string{fmt.Sprintf("%s from %s@%s", p.ImportPath, mod.Path, mod.Version)}, nil
	}
	lines := []string{fmt.Sprintf("%s in Go %s", p.ImportPath, mod.GoVersion)}
	for _, name := range slices.Concat(p.GoFiles, p.SFiles, p.HFiles, p.EmbedFiles) {
		data, err := os.ReadFile(filepath.Join(p.Dir, name))
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("%s/%s %x", p.ImportPath, name, sha256.Sum256(data)))
	}
	return lines, nil
}
