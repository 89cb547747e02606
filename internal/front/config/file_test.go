package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/pool"
)

// configure reads a command line and a config file as serve does.
func configure(line, file string) (pool.ManagerConfig, error) {
	var s Server
	cmd := new(cobra.Command)
	s.AddTo(cmd)
	if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
		return pool.ManagerConfig{}, err
	}
	if err := s.parseFile([]byte(file), cmd.Flags()); err != nil {
		return pool.ManagerConfig{}, err
	}
	return s.ManagerConfig(environment{"WARMPOOL_STATE_DIR": "/state"}.get)
}

func mustConfigure(t *testing.T, line, file string) pool.ManagerConfig {
	t.Helper()
	cfg, err := configure(line, file)
	if err != nil {
		t.Fatalf("%s with %q: %v", line, file, err)
	}
	return cfg
}

func TestAKeyMeansWhatItsFlagMeans(t *testing.T) {
	for file, line := range map[string]string{
		"":                                     "",
		"---\n# nothing\n---\n":                "",
		"\ufeffmemory: 1g\r\ncpus: 0.5\r\n":    "--memory 1g --cpus 0.5",
		"max-size: none\nretention: 720h":      "--max-size none --retention 720h",
		"env: {A: 010, B: no, C: '', D: 1.10}": "-e A=010 -e B=no -e C= -e D=1.10",
		"env: [A=1]\nlabel: B=2":               "-e A=1 --label B=2",
		"deny-command: ['a{1,2}', b]":          "--deny-command a{1,2} --deny-command b",
		"setup: ['a,b', c]\nroot-access: true": "--setup a,b --setup c --root-access",
		"ulimit: [nofile=9:10]\nshm-size: 1m":  "--ulimit nofile=9:10 --shm-size 1m",
		"dockerfile: .\nbuild-arg: {A: 1}":     "--dockerfile . --build-arg A=1",
		"deny-escapes: true":                   "--deny-escapes",
		"volume: [./a:/a, ./b:/b:rw]":          "-v ./a:/a -v ./b:/b:rw",
		"timeout: &t 5\nacquire-timeout: *t":   "--timeout 5s --acquire-timeout 5s",
	} {
		if got, want := mustConfigure(t, "", file), mustConfigure(t, line, ""); !reflect.DeepEqual(got, want) {
			t.Errorf("%q:\n got %+v\nwant %+v", file, got, want)
		}
	}
}

func TestFlagsWinOverTheFile(t *testing.T) {
	const line = "--memory 1g --allow-image node:* --max-size 3"
	got := mustConfigure(t, line, "memory: 4g\nallow-image: [python:*]\nmax-size: 9\ncpus: 2\npools: {default: {memory: 8g}}")
	if want := mustConfigure(t, line+" --cpus 2", ""); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if _, err := configure(line, "memory: lots"); err == nil {
		t.Error("a bad value passed because a flag hid it")
	}
}

func TestAPoolAddsToWhatIsSharedAndChangesNoOther(t *testing.T) {
	cfg := mustConfigure(t, "--reuse never --cap-add A --cap-add B --cap-add C", `
pools:
  a: {image: node, env: {OWN: a}, cap-add: X, max-size: 2, acquire-timeout: 1s}
  b: {cap-add: Y}
  c:
env: {ALL: x}
max-size: 9
deny-command: nsenter
`)
	for name, own := range map[string]string{"a": "--image node -e OWN=a --cap-add X --acquire-timeout 1s", "b": "--cap-add Y", "c": "", "default": ""} {
		want := mustConfigure(t, "--reuse never --cap-add A,B,C -e ALL=x --deny-command nsenter "+own, "").Pools["default"]
		if name == "a" {
			want.MaxSize = 2
		}
		if got := cfg.Pools[name]; !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
	if cfg.MaxSize != 9 || cfg.Pools["a"].AcquireTimeout != time.Second || cfg.Pools["b"].AcquireTimeout != 0 {
		t.Errorf("got %+v", cfg)
	}
}

func TestAPoolsOwnImageOrDockerfileReplacesTheSharedOne(t *testing.T) {
	own := mustConfigure(t, "--dockerfile . --build-target x", "pools: {a: {image: node}}").Pools["a"].Spec
	if own.Image != "node" || own.Dockerfile+own.BuildTarget != "" {
		t.Errorf("got %+v", own)
	}
	own = mustConfigure(t, "--image node", "pools: {a: {dockerfile: .}}").Pools["a"].Spec
	if own.Image != "" || own.Dockerfile == "" {
		t.Errorf("got %+v", own)
	}
}

func TestTheDefaultAllowListBindsClientsAndNotTheOperator(t *testing.T) {
	cfg := mustConfigure(t, "--image mine", "")
	if len(cfg.Pools["default"].Policy.AllowImages) != 0 || strings.Join(cfg.AllowImages, " ") != "python:* node:* alpine:* debian:* ubuntu:*" {
		t.Errorf("got %+v", cfg)
	}
}

var badFiles = map[string]string{
	"cpus: 1\nmemroy: 1g":               `line 2: unknown key "memroy"`,
	"max_size: 1":                       "write max-size",
	"volumes: []":                       "write volume",
	"config: other.yaml":                "line 1: unknown key",
	"token: abc":                        "line 1: unknown key",
	"cpus: 1\n\ncpus: 2":                `line 3: "cpus" is already on line 1`,
	"env:\n  A: 1\n  A: 2":              `line 3: "A" is already on line 2`,
	"pools:\n  a:\n  a:":                `line 3: "a" is already on line 2`,
	"\nmemory: lots":                    "line 2: memory: want a size",
	"memory:":                           "line 1: memory: the value is missing",
	"memory: [1g]":                      "line 1: memory: want a single value",
	"image: !ENV x":                     "line 1: image: the tag !ENV",
	"writable-root: maybe":              "line 1: writable-root: want true or false",
	"listen: 7070":                      "line 1: listen: want unix://PATH",
	"cpus: 1\ndeny-command: ['(']":      "line 2: deny-command: ",
	"allow-image: []":                   "line 1: allow-image: an empty list",
	"env:\n  - A=1\n  - B":              "line 3: env: want KEY=VALUE",
	"env: &e [*e]":                      "line 1: env: want a single value",
	"pools: [a]":                        "line 1: want lines of",
	"pools:\n  a:\n    imgae: x":        `line 3: unknown key "imgae"`,
	"pools:\n  a:\n    allow-image: x":  "line 3: allow-image is for the whole server",
	"pools:\n  a:\n    retention: 1h":   "line 3: retention is for the whole server",
	"pools:\n  a: &a {}\n  b: {<<: *a}": "line 3: want a plain name",
	"cpus: 1\n---\ncpus: 2":             "line 2: a second document",
	"cpus: 1\nimage: a: b":              "line 2: mapping values",
}

func TestAMistakeInTheFileNamesItsLine(t *testing.T) {
	for file, want := range badFiles {
		if _, err := configure("", file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", file, err, want)
		}
	}
}

func TestTheExampleFileAndTheManualFitTheFlags(t *testing.T) {
	example, err := os.ReadFile("../../../examples/warmpool.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if cfg := mustConfigure(t, "", string(example)); len(cfg.Pools) != 3 {
		t.Errorf("the pools are %+v", cfg.Pools)
	}
	manual, err := os.ReadFile("../../../docs/guides/server.md")
	if err != nil {
		t.Fatal(err)
	}
	server, common := new(cobra.Command), new(cobra.Command)
	new(Server).AddTo(server)
	new(Pool).AddContainerFlags(common)
	new(Pool).AddPoolFlags(common)
	server.Flags().VisitAll(func(f *pflag.Flag) {
		if common.Flags().Lookup(f.Name) == nil && !strings.Contains(string(manual), "--"+f.Name) {
			t.Errorf("docs/guides/server.md lacks --%s", f.Name)
		}
	})
}

func FuzzConfigFile(f *testing.F) {
	for file := range badFiles {
		f.Add(file)
	}
	f.Add("env: {A: b}\npools:\n  a: {image: node, volume: [a:/b], max-size: 2}")
	hasLine := regexp.MustCompile(`^line [1-9]\d*: `)
	f.Fuzz(func(t *testing.T, file string) {
		var s Server
		cmd := new(cobra.Command)
		s.AddTo(cmd)
		err := s.parseFile([]byte(file), cmd.Flags())
		if _, syntax := onlyDocument([]byte(file)); syntax == nil && err != nil && !hasLine.MatchString(err.Error()) {
			t.Errorf("an error with no line: %v", err)
		} else if syntax != nil && err == nil {
			t.Errorf("accepted in spite of %v", syntax)
		}
	})
}
