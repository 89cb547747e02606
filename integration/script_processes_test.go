package integration

import (
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/script"
)

func TestAPythonScriptMapsItsOwnFunctionsInAnyPool(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	sh(t, lease, "echo 'raise SystemExit(9)' > script.py")
	const source = `import concurrent.futures, dataclasses, multiprocessing
@dataclasses.dataclass
class Box:
    n: int
def square(box):
    return Box(box.n ** 2)
def ask():
    return call_tool("echo")
def main(method):
    context = multiprocessing.get_context(method)
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return [[box.n for box in pool.map(square, [Box(2), Box(3)])], isinstance(pool.submit(ask).exception(), ToolError)]`
	for _, method := range []string{"fork", "spawn", "forkserver"} {
		res, err := script.RunIn(t.Context(), lease, script.Script{Source: source, Language: script.Python, Input: method})
		if err != nil || string(res.Value) != "[[4,9],true]" || len(res.Process.Stderr) > 0 {
			t.Errorf("%s: got %s, %v\n%s", method, res.Value, err, res.Process.Stderr)
		}
	}

	// A pool replaces a worker that dies of its import, and waits for ever for the task.
	res, err := script.RunIn(t.Context(), lease, script.Script{Language: script.Python, Tools: testTools, Source: `import multiprocessing
N = call_tool("echo", 2)
def times(n): return n * N
def main(_):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try: pool.map(times, [1])
        except ToolError as error: return str(error)`})
	check(t, err)
	wantCLIText(t, string(res.Value), "only the script's own process")
	wantText(t, "what is left", string(res.Process.Stderr)+sh(t, lease, "ls -A . /tmp /dev/shm"), ".:\nscript.py\n\n/dev/shm:\n\n/tmp:")
}
