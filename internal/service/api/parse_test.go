package api

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
)

const fullJob = `{"id": 12345678901234567890, "cmd": "ls", "stdin": {"base64": "/w=="}, "env": {"K": "v"}, "cwd": "d",
	"files": {"a": "é", "b": {"base64": "AA==", "mode": "0755"}, "c": {"text": "", "mode": "000"}}, "timeout": 1.5,
	"max_output": "4k", "keep": "tail", "collect": ["o"], "steps": [{"cmd": ["x", ""], "timeout": "none"}], "meta": [1.0]}`

func mustParse(t *testing.T, text string) Job {
	t.Helper()
	job, err := ParseJob([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func TestEveryKeyIsRead(t *testing.T) {
	want := Job{
		ID: []byte("12345678901234567890"), Meta: []byte("[1.0]"),
		Command: Command{
			Cmd: Argv{"/bin/sh", "-c", "ls"}, Stdin: Stdin{Data: Data{0xff}}, Options: Options{
				Env: map[string]string{"K": "v"}, Cwd: "d",
				Timeout: Duration(1500 * time.Millisecond), MaxOutput: 4096, Keep: new(demux.Tail),
			},
		},
		Files:   map[string]File{"a": {[]byte("é"), 0o644}, "b": {[]byte{0}, 0o755}, "c": {[]byte{}, 0}},
		Steps:   []Step{{Command: Command{Cmd: Argv{"x", ""}, Options: Options{Timeout: -1}}}},
		Collect: []Collect{{Path: "o"}},
	}
	if got := mustParse(t, fullJob); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNullLeavesAnOptionalKeyOut(t *testing.T) {
	got := mustParse(t, `{"cmd":["x"],"id":null,"stdin":null,"env":null,"cwd":null,"timeout":null,
		"max_output":null,"keep":null,"files":null,"steps":null,"collect":null}`)
	if want := (Job{Command: Command{Cmd: Argv{"x"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

var badJobs = map[string]string{
	`["ls"]`:                   "want a JSON object",
	`{}`:                       "cmd: missing",
	`{"cmd":[]}`:               "cmd: names no program",
	`{"cmd":" "}`:              "cmd: is empty",
	`{"cmd":5}`:                "cmd: want a shell command",
	`{"cmd":["a",null]}`:       "cmd[1]: want a string",
	`{"cmd":["a",1]}`:          "cmd[1]: want a string",
	`{"cmd":"\u0000"}`:         "cmd: holds a NUL",
	`{"cmd":"\ud800x"}`:        "cmd: invalid JSON",
	"{\"cmd\":\"\xff\"}":       "cmd: invalid JSON at byte 9: invalid UTF-8",
	`{"Cmd":"x"}`:              `unknown key "Cmd"; did you mean "cmd"?`,
	`{"cmd":"x","cmd":"y"}`:    `duplicate key "cmd"`,
	`{"cmd":"x"} {"cmd":"y"}`:  "invalid JSON at byte 13",
	`{"cmd":"x"`:               "ends too early",
	`{"cmd":"x","timout":1}`:   `unknown key "timout"; the keys are id, cmd,`,
	`{"cmd":"x","timeout":0}`:  "timeout: want a duration",
	`{"cmd":"x","timeout":-1}`: "timeout: want a duration",
	`{"cmd":"x","keep":"all"}`: "keep: ",
	`{"cmd":"x","keep":1}`:     "keep: want a string",
	`{"cmd":"x","stdin":5}`:    "stdin: want a string, ",
	`{"cmd":"x","env":[]}`:     "env: want an object",

	`{"cmd":"x","timeout":1e30}`:                        "timeout: want a duration",
	`{"cmd":"x","max_output":1.5}`:                      "max_output: want a size",
	`{"cmd":"x","env":{"K":1}}`:                         `env["K"]: want a string`,
	`{"cmd":"x","env":{"A=B":""}}`:                      "is not an identifier",
	`{"cmd":"x","collect":"o"}`:                         "collect: want an array",
	`{"cmd":"x","collect":[""]}`:                        "collect[0]: the name is empty",
	`{"cmd":"x","files":{"a":null}}`:                    `files["a"]: want a string, or`,
	`{"cmd":"x","files":{"a":{}}}`:                      `files["a"]: want a string, or`,
	`{"cmd":"x","files":{"a":"","./a":""}}`:             "are the same file",
	`{"cmd":"x","files":{"a":{"base64":"!"}}}`:          `files["a"]: want standard base64`,
	`{"cmd":"x","files":{"a":{"text":"","mode":755}}}`:  `files["a"].mode: want three octal`,
	`{"cmd":"x","files":{"a":{"text":"","mode":"8"}}}`:  `files["a"].mode: want three octal`,
	`{"cmd":"x","files":{"a":{"text":"","Mode":""}}}`:   `files["a"]: unknown key "Mode"`,
	`{"cmd":"x","steps":["y"]}`:                         "steps[0]: want an object",
	`{"cmd":"x","steps":[{"cmd":"y"},{}]}`:              "steps[1].cmd: missing",
	`{"cmd":"x","steps":[{"cmd":"y","collect":["o"]}]}`: `steps[0]: unknown key "collect"`,
}

func TestABadJobIsInvalidAndNamesTheKey(t *testing.T) {
	for text, want := range badJobs {
		_, err := ParseJob([]byte(text))
		if err == nil || KindOf(err) != KindInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestABadJobKeepsItsIDAndMeta(t *testing.T) {
	job, err := ParseJob([]byte(`{"cmd": 5, "id": "a", "meta": {"n": 1}}`))
	if err == nil || string(job.ID) != `"a"` || string(job.Meta) != `{"n": 1}` {
		t.Errorf("id %s, meta %s, error %v", job.ID, job.Meta, err)
	}
}

func TestAResultIsOneLineWithExactBytes(t *testing.T) {
	job := mustParse(t, "{\"cmd\": \"x\", \"id\": 1.10, \"meta\": {\"b\":\n1e400, \"a\": \"\\u00e9\"}}")
	result := NewResult(job, Verdict(container.Result{Status: container.StatusOK, Stdout: []byte("a\xff"), StderrDropped: 1}))
	result.Files = map[string]Collected{"bin": {Data: Data{0xff}}, "empty": {}, "gone": {Error: "no"}}
	line, err := result.Line()
	want := `{"v":1,"id":1.10,"status":"ok","exit_code":0,"stdout":"a` + "\uFFFD" + `","stderr":"","stdout_base64":"Yf8=",` +
		`"stdout_truncated":false,"stderr_truncated":true,"duration_ms":0,"cpu_ms":0,"max_rss_bytes":0,` +
		`"files":{"bin":{"base64":"/w=="},"empty":"","gone":{"error":"no"}},"meta":{"b":1e400,"a":"\u00e9"}}` + "\n"
	if err != nil || string(line) != want {
		t.Errorf("got  %swant %s%v", line, want, err)
	}
}

func FuzzParseJob(f *testing.F) {
	f.Add(fullJob)
	for text := range badJobs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		job, err := ParseJob([]byte(text))
		if err != nil {
			result := NewResult(job, NoVerdict(err))
			if line, err := result.Line(); err != nil || strings.Count(string(line), "\n") != 1 {
				t.Fatalf("result %q: %v", line, err)
			}
			return
		}
		encode := func(job Job) string {
			data, err := json.Marshal(job, json.Deterministic(true))
			if err != nil {
				t.Fatal(err)
			}
			return string(data)
		}
		if first := encode(job); encode(mustParse(t, first)) != first {
			t.Fatalf("%s changes when it is read again", first)
		}
	})
}
