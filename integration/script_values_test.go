package integration

import (
	"encoding/json"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/script"
)

func TestJavaScriptReturnsWhatItMeansOrFails(t *testing.T) {
	t.Parallel()
	eachRuntime(t, func(t *testing.T, p *pool.Pool, _ string) {
		checkScripts(t, p, script.JavaScript, []scriptCase{
			{"const main = (x) => x + 1", "export default", script.KindNoEntryPoint},
			{"function main(x) { return x } // main", "export default", script.KindNoEntryPoint},
			{source: "function main() {}\nreturn input.absent", want: "null"},
			{source: "/* a module */ export default () => {}", want: "null"},
			{"if (input)", "SyntaxError", script.KindThrown},
			{"import 'absent'; export default () => 1", "absent", script.KindThrown},

			{"export default function* () { yield 1 }", "Generator", script.KindNotJSON},
			{"return {id: 1234567890123456789}", `at "id"`, script.KindNotJSON},
			{source: "return [1234567890123456789n, {n: -(2n ** 70n)}, 2 ** 53 - 1, 6.02e23, await callTool('echo', 5n)]",
				want: `[1234567890123456789,{"n":-1180591620717411303424},9007199254740991,6.02e+23,5]`},
			{source: "return callTool('id').catch((e) => e instanceof ToolError && e.message.includes('1234567890123456789'))", want: "true"},
			// A call's arguments are encoded as the value is, so one run tries them all.
			{source: `const lossy = [
				new ArrayBuffer(1), new SharedArrayBuffer(1), new DataView(new ArrayBuffer(1)), new Uint8Array(1), new URLSearchParams("a=1"),
				new Headers({a: "1"}), new FormData(), new Blob(["a"]), new Response("a"), new WeakMap(), new WeakRef({}), new AbortController(),
				[1].values(), (async function* () {})(), {*[Symbol.iterator]() {}}, new Intl.Collator(), new Number(NaN), new Date(NaN),
				new (class { #hidden = 1; get shown() { return this.#hidden } })(), Object.create({inherited: 1}), 2 ** 53, -1e20]
				const passed = await Promise.all(lossy.map((item, i) => callTool("echo", {item}).then(() => [i], () => [])))
				return passed.flat()`, want: "[]"},
			{source: `return [new Date(0), new URL("http://a/"), Buffer.from("a"), Object.create(null), {a: undefined},
				new (class { x = 1 })(), new (class extends Set { toJSON() { return [...this] } })([2])]`,
				want: `["1970-01-01T00:00:00.000Z","http://a/",{"type":"Buffer","data":[97]},{},{},{"x":1},[2]]`},
		})
	})
}

func TestPythonReturnsWhatItMeansOrFails(t *testing.T) {
	t.Parallel()
	checkScripts(t, newPool(t, pool.Config{}), script.Python, []scriptCase{
		{"def main(_): yield 1", "generator", script.KindNotJSON},
		{"def main(_): return [{1: 'a', '1': 'b'}]", `the key "1"`, script.KindNotJSON},
		{source: "def main(_): return [call_tool('id'), call_tool('echo', 2.0), {1: 2}, call_tool('echo', 10**5000) == 10**5000]",
			want: `[[1234567890123456789],2.0,{"1":2},true]`},
	})
}

func TestAnInputThatTheLanguageCannotHoldIsRefused(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	for language, input := range map[script.Language]string{script.JavaScript: "1234567890123456789", script.Python: "1e400"} {
		_, err := script.RunIn(t.Context(), lease, script.Script{Source: "x", Language: language, Input: json.RawMessage(input)})
		wantError(t, input, err, pool.ErrInvalid)
	}
	_, stderr := cliOutput(t, cliCommand(t, "script", "--language=javascript", "--input", `{"id": 1234567890123456789}`, "-"), "return input", 125)
	wantCLIText(t, stderr, "1234567890123456789", "/id", "as a string")
}
