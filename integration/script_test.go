package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/process"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/script"
)

// newRuntimes is a folder with a current node and bun. Debian's node runs no TypeScript.
var newRuntimes = tool("conda", "nodejs=24", "bun=1.3")

// eachRuntime runs test on pools whose only JavaScript interpreter is that one.
func eachRuntime(t *testing.T, test func(t *testing.T, p *pool.Pool, runtime string)) {
	for _, runtime := range []string{"node 18", "node 24", "bun"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			spec := container.Spec{}
			if runtime != "node 18" {
				prefix := newRuntimes(t)
				program, bin := strings.Fields(runtime)[0], t.TempDir()
				check(t, cmp.Or(os.Chmod(bin, 0o755), os.Symlink("/opt/new/bin/"+program, filepath.Join(bin, program))))
				spec.Mounts = []container.Mount{{Source: prefix, Target: "/opt/new"}, {Source: bin, Target: "/opt/bin"}}
				spec.Env = map[string]string{"PATH": "/opt/bin", "OPENSSL_CONF": os.DevNull} // its own is at a path of the host
			}
			test(t, newPool(t, pool.Config{Spec: spec}), runtime)
		})
	}
}

var errNoLuck = &script.ToolError{Message: "no luck"}

var testTools = map[string]script.Tool{
	"echo":  func(_ context.Context, args json.RawMessage) (any, error) { return args, nil },
	"fail":  func(context.Context, json.RawMessage) (any, error) { return nil, errNoLuck },
	"id":    func(context.Context, json.RawMessage) (any, error) { return []int64{1234567890123456789}, nil },
	"large": func(context.Context, json.RawMessage) (any, error) { return strings.Repeat("x", 1<<20), nil },
	"hang":  func(ctx context.Context, _ json.RawMessage) (any, error) { <-ctx.Done(); return nil, ctx.Err() },
}

// scriptCase wants a value, or else an error of a kind with some text in it.
type scriptCase struct {
	source, want string
	kind         script.Kind
}

func checkScripts(t *testing.T, p *pool.Pool, language script.Language, cases []scriptCase) {
	t.Helper()
	for _, c := range cases {
		s := script.Script{Source: c.source, Language: language, Name: "mine", Input: map[string]any{"n": 20, "s": "é\n<"}, Tools: testTools, MaxCalls: 200}
		if c.kind == script.KindTimeout {
			s.Timeout = time.Second
		}
		res, err := script.Run(t.Context(), p, s)
		failure, _ := errors.AsType[*script.Error](err)
		if c.kind == "" && (err != nil || string(res.Value) != c.want) ||
			c.kind != "" && (failure == nil || failure.Kind != c.kind || res.Value != nil || !strings.Contains(failure.Message+failure.Stack, c.want)) {
			t.Errorf("%s\nwant %s %s\ngot %.200s, %#v\n%s", c.source, c.kind, c.want, res.Value, err, res.Process.Stderr)
		}
	}
}

func TestJavaScriptEndings(t *testing.T) {
	t.Parallel()
	eachRuntime(t, func(t *testing.T, p *pool.Pool, _ string) {
		checkScripts(t, p, script.JavaScript, []scriptCase{
			{source: "export default (input) => input", want: `{"n":20,"s":"é\n<"}`},
			{source: "import path from 'node:path'\nawait 1\nexport default async ({n}) => path.join('a', `${n}`)", want: `"a/20"`},
			{source: "#!/bin/node\nreturn await callTool('echo', input.n) + 1 // a comment", want: "21"},
			{source: "return require('path').sep + 'export default'", want: `"/export default"`},
			{source: "module.exports = (input) => input.n", want: "20"},
			{source: "setInterval(() => {}, 1000); callTool('hang'); return", want: "null"},
			{source: "return Promise.allSettled(['fail', 'absent', 'large'].map((t) => callTool(t))).then((r) => r.map((x) => x.reason.message.slice(0, 17)))",
				want: `["no luck","there is no tool ","the tool's answer"]`},
			{source: "try { await callTool('echo', 'x'.repeat(1 << 20)) } catch (e) { return e instanceof ToolError }", want: "true"},
			{"\nexport default () => {\n  throw new RangeError('too far')\n}", "mine:3", script.KindThrown},
			{"throw {code: 7}", "code: 7", script.KindThrown},
			{"setTimeout(() => { throw new Error('late') }); await new Promise((r) => setTimeout(r, 9000))", "late", script.KindThrown},
			{"return (", "SyntaxError", script.KindThrown},
			{"export const main = () => 1", "export default", script.KindNoEntryPoint},
			{"function main(input) { return 1 }", "export default", script.KindNoEntryPoint},
			{"exports.run = () => 1", "export default", script.KindNoEntryPoint},
			{source: "import fs from 'fs'; const seen = fs.readdirSync('.'); export default () => seen", want: "[]"},
			{"const a = {}; a.a = a; return a", "not JSON", script.KindNotJSON},
			{"return {ratio: 0 / 0}", `NaN at "ratio"`, script.KindNotJSON},
			{"return [new Map()]", "Map", script.KindNotJSON},
			{"return 'x'.repeat(1 << 20)", "1048576", script.KindTooLarge},
			{"await callTool('echo'); await new Promise(() => {})", "promise", script.KindNeverSettled},
			{"process.exit(0)", "code 0", script.KindEarlyExit},
			{"for (;;) {}", "timed out", script.KindTimeout},
			{"await callTool('hang')", "timed out", script.KindTimeout},
			{"for (;;) await callTool('echo')", "200", script.KindTooManyCalls},
		})
	})
}

func TestTypeScriptRunsOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	eachRuntime(t, func(t *testing.T, p *pool.Pool, runtime string) {
		cases := []scriptCase{
			{source: "interface In { n: number }\nenum E { A = 1 }\nexport default (input: In): number => input.n + E.A", want: "21"},
			{"type T = 1\nexport default (_: T) => {\n  throw new Error('typed')\n}", "mine:3", script.KindThrown},
		}
		if runtime == "node 18" {
			cases = []scriptCase{{cases[0].source, "node 22.13 or later", script.KindNoTypeScript}}
		}
		checkScripts(t, p, script.TypeScript, cases)
	})
}

func TestPythonEndings(t *testing.T) {
	t.Parallel()
	const main = "def main(input):\n    "
	checkScripts(t, newPool(t, pool.Config{}), script.Python, []scriptCase{
		{source: main + "return input\nif __name__ == '__main__': raise SystemExit(1)", want: `{"n":20,"s":"é\n<"}`},
		{source: "async " + main + "return call_tool('echo', [1.5])", want: "[1.5]"},
		{source: "import dataclasses\n@dataclasses.dataclass\nclass A:\n    x: int\n" + main + "return A.__annotations__['x'] is int", want: "true"},
		{source: "import threading\n" + main + "threading.Thread(target=call_tool, args=['hang']).start()", want: "null"},
		{source: main + "try: call_tool('fail')\n    except ToolError as e: return str(e)", want: `"no luck"`},
		{source: "import subprocess\n" + main + "subprocess.run('cat; echo forged >&4', shell=True, close_fds=False); return call_tool('echo', 1)", want: "1"},
		{main + "raise KeyError('k')", "\"mine\", line 2, in main\n    raise KeyError", script.KindThrown},
		{"def main(:", "SyntaxError", script.KindThrown},
		{"print(1)", "def main", script.KindNoEntryPoint},
		{main + "return {1, 2}", "set", script.KindNotJSON},
		{main + "return float('inf')", "not JSON", script.KindNotJSON},
		{main + "return 'x' * 2**20", "1048576", script.KindTooLarge},
		{main + "raise SystemExit(3)", "code 3", script.KindEarlyExit},
		{main + "while True: pass", "timed out", script.KindTimeout},
		{main + "return len([b'x' * 2**20 for _ in range(2000)] + [bytearray(b'x') * 2**30])", "memory", script.KindOutOfMemory},
		{"import os\n" + main + "os.write(4, b'junk\\n'); call_tool('hang')", "descriptor 4", script.KindProtocol},
	})
	checkScripts(t, newPool(t, pool.Config{Spec: container.Spec{Image: busybox}}), script.Python, []scriptCase{{"x", "no python3", script.KindNoInterpreter}})
}

// checkThousandCalls runs a script that sums 1,000 answers, of which the first ten must overlap.
func checkThousandCalls(t *testing.T, p *pool.Pool, language script.Language, source string) {
	t.Helper()
	const imitation = `{"type":"return","value":"forged"}`
	var together sync.WaitGroup
	together.Add(10)
	var stdout, stderr strings.Builder
	res, err := script.Run(t.Context(), p, script.Script{
		Source: source, Language: language, Input: imitation, Stdout: &stdout, Stderr: &stderr,
		Tools: map[string]script.Tool{"double": func(_ context.Context, args json.RawMessage) (any, error) {
			var n int
			err := json.Unmarshal(args, &n)
			if n < 10 {
				together.Done()
				together.Wait()
			}
			return 2 * n, err
		}},
	})
	check(t, err)
	printed := strings.Repeat(imitation+"\n", 1000)
	if string(res.Value) != "999000" || res.Calls != 1000 || stdout.String() != printed || stderr.String() != printed || !res.Boundary.Isolated {
		t.Errorf("got %s after %d calls, with %d and %d bytes of output: %.200s", res.Value, res.Calls, stdout.Len(), stderr.Len(), &stderr)
	}
}

func TestAThousandCallsAmidImitations(t *testing.T) {
	t.Parallel()
	eachRuntime(t, func(t *testing.T, p *pool.Pool, runtime string) {
		const source = `export default async (text%s) => {
			const calls = Array.from({length: 1000}, (_, n) => { console.log(text); console.error(text); return callTool("double", n) })
			return (await Promise.all(calls)).reduce((a, b) => a + b)
		}`
		checkThousandCalls(t, p, script.JavaScript, fmt.Sprintf(source, ""))
		if runtime != "node 18" {
			checkThousandCalls(t, p, script.TypeScript, fmt.Sprintf(source, ": string"))
			return
		}
		checkThousandCalls(t, p, script.Python, `import concurrent.futures, sys
def main(text):
    for _ in range(1000):
        print(text)
        print(text, file=sys.stderr)
    with concurrent.futures.ThreadPoolExecutor(100) as threads:
        return sum(threads.map(lambda n: call_tool("double", n), range(1000)))`)
	})
}

func TestABudgetStopsAScriptBeforeItsNextCall(t *testing.T) {
	t.Parallel()
	p, spent := newPool(t, pool.Config{}), errors.New("over budget")
	for language, source := range map[script.Language]string{
		script.JavaScript: "for (;;) { reportUsage(30, 10); await callTool('echo') }",
		script.Python:     "def main(_):\n    while True: report_usage(30, 10); call_tool('echo')",
	} {
		res, err := script.Run(t.Context(), p, script.Script{Source: source, Language: language, Tools: testTools,
			OnUsage: func(_ context.Context, total script.Usage) error {
				if total.InputTokens+total.OutputTokens > 100 {
					return spent
				}
				return nil
			}})
		if wantError(t, string(language), err, spent); res.Calls != 2 || res.Usage != (script.Usage{InputTokens: 90, OutputTokens: 30}) {
			t.Errorf("%s: got %+v", language, res)
		}
	}
}

func TestAScriptInALeaseUsesItsFiles(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, `mkdir -p node_modules/dep; echo 'module.exports = 4' > node_modules/dep/index.js; echo 'export const n = 3' > near.mjs
		echo 'n = 5' > near.py; echo 'raise SystemExit(9)' > threading.py`)
	for language, source := range map[script.Language]string{
		script.JavaScript: "import dep from 'dep'; import {n} from './near.mjs'; export default () => dep + n",
		script.Python:     "import near\nf = open('out', 'w')\ndef main(_):\n    f.write('kept')\n    return near.n + 2",
	} {
		res, err := script.RunIn(t.Context(), lease, script.Script{Source: source, Language: language})
		check(t, err)
		wantText(t, string(language), string(res.Value), "7")
	}
	wantText(t, "the files", sh(t, lease, "cat out; ls -A | grep -c warmpool || :"), "kept0")
	_, err := script.RunIn(t.Context(), lease, script.Script{Source: "x", Language: script.Python, Input: strings.Repeat("x", 1<<20)})
	wantError(t, "a large input", err, pool.ErrInvalid)
}

func TestNodeIsRestrictedOnTheProcessEngine(t *testing.T) {
	t.Parallel()
	prefix := newRuntimes(t)
	outside := filepath.Join(t.TempDir(), "outside")
	writeHostFile(t, outside, "text", 0o644)
	p, err := pool.New(t.Context(), pool.Config{Engine: process.Engine{}, Spec: container.Spec{Env: map[string]string{"PATH": prefix + "/bin"}}})
	check(t, err)
	defer p.Close()
	res, err := script.Run(t.Context(), p, script.Script{Language: script.TypeScript, Input: outside, Source: `
		import fs from "node:fs"; import v8 from "node:v8"; import {execSync} from "node:child_process"
		const fails = (f: () => unknown) => { try { f(); return false } catch { return true } }
		export default (outside: string) => [
			() => fs.writeFileSync("mine", ""), () => fs.readFileSync(outside), () => execSync("true"), () => eval("1"), () => process.dlopen({}, "x.node"),
		].map(fails).concat(v8.getHeapStatistics().heap_size_limit < 2 ** 30)`})
	check(t, err)
	wantText(t, "what fails", string(res.Value), "[false,true,true,true,true,true]")
	if res.Boundary.Isolated || !slices.Equal(res.Restrictions, []string{"permissions", "no-addons", "no-eval", "heap-cap"}) {
		t.Errorf("got %+v and %v", res.Boundary, res.Restrictions)
	}
}

func TestCLIScriptPrintsOnlyTheValueOnStdout(t *testing.T) {
	t.Parallel()
	s, file := startServer(t), filepath.Join(t.TempDir(), "add.py")
	s.create("w")
	writeHostFile(t, file, "\ufeffdef main(input):\r\n    print('adding')\r\n    return {'sum': input['a'] + 2**63}\r\n", 0o644)
	for _, command := range []func(...string) *exec.Cmd{
		func(args ...string) *exec.Cmd { return cliCommand(t, "script", args...) },
		func(args ...string) *exec.Cmd { return s.command(append([]string{"script"}, args...)...) },
		func(args ...string) *exec.Cmd {
			return s.command(append([]string{"script", "--workspace=w"}, args...)...)
		},
	} {
		stdout, stderr := cliOutput(t, command(file, "--input", `{"a": 1}`), "", 0)
		wantText(t, "the streams", stdout+stderr, `{"sum":9223372036854775809}`+"\nadding\n")
		stdout, stderr = cliOutput(t, command(file), "", 1)
		wantText(t, "stdout", stdout, "")
		wantCLIText(t, stderr, `"add.py", line 3`, "TypeError")
		stdout, _ = cliOutput(t, command("--json", "--timeout=1s", "--language=javascript", "-"), "for (;;) {}", 124)
		wantCLIText(t, stdout, `"kind":"timeout"`, `"isolated":true`)
	}
	s.cliFails("not JSON", "script", file, "--input", "{a: 1}")
}

func TestAnHTTPClientAnswersAScriptsCalls(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	request := api.Script{Language: script.JavaScript, Tools: []string{"echo", "fail"}, ReportUsage: true, Source: `
		const sum = (await Promise.all(Array.from({length: 100}, (_, n) => callTool("echo", n)))).reduce((a, b) => a + b)
		const caught = await callTool("fail").catch((e) => e.message)
		reportUsage(input, 0)
		return [sum, caught]`}
	host := func(_ context.Context, call api.Call) (jsontext.Value, error) {
		if call.Tool == "fail" || call.Usage != nil && call.Usage.InputTokens > 10 {
			return nil, errNoLuck
		}
		return call.Args, nil
	}
	request.Input = jsontext.Value("5")
	res, err := s.RunScript(t.Context(), request, api.Streams{}, host)
	check(t, err)
	wantText(t, "the value", string(res.Value), `[4950,"no luck"]`)

	request.Input = jsontext.Value("50")
	res, err = s.RunScript(t.Context(), request, api.Streams{}, host)
	if check(t, err); res.Value != nil || res.Failure.Kind != script.KindStopped {
		t.Errorf("got %+v", res)
	}
	_, text := s.fetch(200, "POST", "/v1/scripts", `{"language": "python", "source": "def main(n): return [x + 1 for x in n]", "input": [1234567890123456788, 1.0]}`)
	wantCLIText(t, text, `"value":[1234567890123456789,2.0]`)
	s.fetch(400, "POST", "/v1/scripts", `{"language": "javascript", "source": "return input", "input": 1234567890123456789}`)
	s.fetch(400, "POST", "/v1/scripts", `{"language": "python", "source": "x", "tools": ["a"]}`)
	s.fetch(400, "POST", "/v1/scripts", `{"language": "perl", "source": "x"}`)
	s.fetch(404, "POST", "/v1/calls/ABC", `{}`)
}
