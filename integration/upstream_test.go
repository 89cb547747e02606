package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// mockModel streams a chat completion to whoever has the key. Its second word waits until the first has arrived.
func mockModel(t *testing.T, key string) (url string) {
	heard := make(chan struct{}, 1)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+key:
			http.Error(w, "no key", http.StatusUnauthorized)
		case r.URL.Path == "/v1/heard":
			heard <- struct{}{}
		case r.URL.Path == "/v1/chat/completions":
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "text/event-stream")
			for _, word := range []string{"warm", "pool"} {
				fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": {\"content\": %q}}]}\n\n", word)
				w.(http.Flusher).Flush()
				select {
				case <-heard:
				case <-r.Context().Done():
				}
			}
			fmt.Fprint(w, "data: [DONE]\n\n")
		default:
			fmt.Fprint(w, "path ", r.RequestURI)
		}
	}))
	t.Cleanup(mock.Close)
	return mock.URL + "/v1"
}

func TestUpstreamInARunAndABatch(t *testing.T) {
	t.Parallel()
	flags := []string{"--upstream-header", "my-api:authorization=MODEL_KEY", "--upstream", "my-api=" + mockModel(t, "k") + "/"}
	const call = `curl -s $WARMPOOL_UPSTREAM_MY_API/a%2Fb?c=d -H 'Authorization: dummy'`
	run, batch := cliCommand(t, "run", append(flags, "--", "sh", "-c", call)...), cliCommand(t, "batch", append(flags, "--jobs", "1", "-")...)
	run.Env, batch.Env = append(run.Env, "MODEL_KEY=Bearer k\r\n"), append(batch.Env, "MODEL_KEY=Bearer k")
	stdout, _ := cliOutput(t, run, "", 0)
	wantText(t, "a run", stdout, "path /v1/a%2Fb?c=d")
	if stdout, _ = cliOutput(t, batch, strings.Repeat(fmt.Sprintf("{\"cmd\": %q}\n", call), 3), 0); strings.Count(stdout, "path /v1/a%2Fb") != 3 {
		t.Errorf("a batch: %s", stdout)
	}

	for cause, flag := range map[string]string{
		"ABSENT_KEY is not exported":   "--upstream-header=a:X-Key=ABSENT_KEY",
		"not the key itself":           "--upstream-header=a:X-Key=sk-secret",
		"has no variable":              "--upstream-header=a:sk-secret",
		"and not the key":              "--upstream-header=a:X-Key=AKIA0SECRET0KEY0",
		"name is not valid":            "--upstream-header=a:X-Key: sk-secret",
		"--upstream b=URL":             "--upstream-header=b:X-Key=PATH",
		"no password":                  "--upstream=b=https://u:sk-secret@127.0.0.1:1",
		"an upstream's name":           "--upstream=https://127.0.0.1:1/?key=sk-secret",
		"variable OTHER holds its key": `--env=OTHER="sk-secret"`,
		"WARMPOOL_UPSTREAM_A too":      "--upstream=A=http://127.0.0.1:1",
	} {
		cmd := cliCommand(t, "run", "--upstream=a=http://127.0.0.1:1", "--upstream-header=a:Authorization=MODEL_KEY", flag, "--", "true")
		cmd.Env = append(cmd.Env, "MODEL_KEY=sk-secret")
		_, stderr := cliOutput(t, cmd, "", 125)
		if wantCLIText(t, stderr, cause); strings.Contains(strings.ToLower(stderr), "secret") {
			t.Errorf("the key is in %q", stderr)
		}
	}
}

func TestAReloadTakesAnUpstreamFromRunningWorkspaces(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	file, base := filepath.Join(t.TempDir(), "config.yaml"), mockModel(t, "k")
	const header = "\nupstream-header: ['llm:Authorization=Bearer MODEL_KEY']"
	writeHostFile(t, file, "upstream: {llm: '"+base+"/one'}"+header, 0o600)
	s := startServerIn(t, []string{"MODEL_KEY=k"}, "--config", file, "--allow-image", debian+","+busybox, "--max-size", "4")
	s.create("named")
	s.cli("create", "on-demand", "--image", busybox)
	for i, step := range [][2]string{{"upstream: {llm: '" + base + "/two'}" + header, "path /v1/two"}, {"", "403"}} {
		writeHostFile(t, file, step[0], 0o600)
		check(t, s.process.Process.Signal(syscall.SIGHUP))
		s.process.stderr.await(t, "INF reloaded", i+1)
		wantCLIText(t, s.sh("named", "curl -si $WARMPOOL_UPSTREAM_LLM"), step[1])
		wantCLIText(t, s.sh("on-demand", "wget -qO- $WARMPOOL_UPSTREAM_LLM 2>&1 || :"), step[1])
	}
}

func TestTheHostsProxyCarriesAllowedHostsAndUpstreams(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	// No proxy is asked for a loopback address. This one leads to the same mock.
	base := strings.Replace(mockModel(t, "k"), "127.0.0.1", "0.0.0.0", 1)
	var asked liveText
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&asked, r.Method, r.URL.Path, r.Header.Get("Proxy-Authorization"))
		if r.Method == http.MethodConnect || !strings.HasPrefix(r.URL.String(), base) {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DisableKeepAlives: true}}).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	run := func(noProxy string, flags ...string) string {
		cmd := cliCommand(t, "run", append(flags, "--allow-host", "0.0.0.0", "--upstream", "llm="+base, "--upstream-header", "llm:Authorization=Bearer MODEL_KEY", "-e", "BASE="+base,
			"--", "sh", "-c", `curl -s $BASE/plain $WARMPOOL_UPSTREAM_LLM/keyed; curl -sp $BASE/tunnel; env | grep -c secret || :`)...)
		cmd.Env = append(cmd.Env, "MODEL_KEY=k", "HTTPS_PROXY="+strings.Replace(proxy.URL, "//", "//u:secret@", 1), "HTTP_PROXY=", "http_proxy=", "NO_PROXY="+noProxy, "no_proxy=")
		stdout, _ := cliOutput(t, cmd, "", 0)
		return stdout
	}
	const direct = "no key\npath /v1/keyedno key\n0\n"
	wantText(t, "without the flag", run("")+run("0.0.0.0", "--use-host-proxy")+asked.String(), direct+direct)
	wantText(t, "through the proxy", run("", "--use-host-proxy"), "no key\npath /v1/keyed0\n")
	const login = " Basic dTpzZWNyZXQ=\n"
	wantText(t, "what it was asked", asked.String(), "GET /v1/plain"+login+"GET /v1/keyed"+login+"CONNECT "+login)
}
