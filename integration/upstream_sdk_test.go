package integration

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
)

const streamFromModel = `import os, urllib.request, openai
base = os.environ["WARMPOOL_UPSTREAM_LLM"]
client = openai.OpenAI(base_url=base, api_key="dummy", max_retries=0)
for chunk in client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}], stream=True):
    print(chunk.choices[0].delta.content, end="")
    urllib.request.urlopen(base + "/heard").close()`

// searchMemory looks for half of a key, backwards, so that the search itself holds no copy.
const searchMemory = `import glob, sys
half, found, searched = sys.argv[1].encode(), 0, 0
for proc in glob.glob("/proc/[0-9]*"):
    try:
        with open(proc + "/maps") as maps, open(proc + "/mem", "rb", 0) as memory:
            for line in maps:
                if " rw" in line:
                    start, end = (int(n, 16) for n in line.split()[0].split("-"))
                    memory.seek(start)
                    found += half in memory.read(end - start)[::-1]
        searched += 1
    except OSError:
        pass
print(found, searched > 0)`

func TestAnSDKStreamsThroughAnUpstreamAndItsKeyIsNowhere(t *testing.T) {
	t.Parallel()
	key := "sk-" + rand.Text()
	s := startServerIn(t, []string{"MODEL_KEY=" + key}, "--image", pythonSpec(t, "3.11", "").Image, "--log-level", "debug",
		"--upstream", "llm="+mockModel(t, key), "--upstream-header", "llm:Authorization=Bearer MODEL_KEY",
		"--upstream", "down=http://127.0.0.1:1", "--upstream-header", "down:X-Api-Key=MODEL_KEY")
	s.create("w")
	wantText(t, "the answer", s.cli("code", "w", "-c", streamFromModel), "warmpool")
	seen := s.sh("w", `curl -siv --path-as-is $WARMPOOL_UPSTREAM_LLM/../admin $WARMPOOL_UPSTREAM_DOWN 2>&1 | tee log; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || :`)
	wantCLIText(t, seen, "403 Forbidden", "502 Bad Gateway")
	var backwards []byte
	for _, b := range []byte(key[:16]) {
		backwards = append([]byte{b}, backwards...)
	}
	wantText(t, "the processes' memory", s.cli("exec", "w", "--", "python3", "-c", searchMemory, string(backwards)), "0 True")

	described, err := engine.ContainerInspect(t.Context(), s.container("w"))
	check(t, err)
	settings, err := s.Settings(t.Context(), api.LeaseOptions{})
	check(t, err)
	metadata, err := json.Marshal([]any{described, settings})
	check(t, err)
	var files bytes.Buffer
	for _, dir := range []string{"/tmp", "/dev/shm", "/etc/default"} {
		check(t, api.OpReadTar.Call(t.Context(), s.Sandbox("w"), api.ReadArgs{Path: dir, To: &files}))
	}
	s.cli("stop", "w")
	var state strings.Builder
	check(t, filepath.WalkDir(s.state, func(name string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(name); entry.Type().IsRegular() {
			state.Write(content)
		}
		return err
	}))
	for place, text := range map[string]string{
		"a command's view": seen, "the engine's description": string(metadata), "the scratch space": files.String(),
		"the saved files": s.cli("export", "w"), "the state folder": state.String(), "the log": s.process.stderr.String(),
	} {
		if text == "" || strings.Contains(text, key) {
			t.Errorf("%s is empty, or has the key", place)
		}
	}
}
