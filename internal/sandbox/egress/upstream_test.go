package egress

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"
)

// askUpstream sends one request to an upstream "api" at /v1, and returns the answer and what the upstream saw.
func askUpstream(t *testing.T, request string, answer http.HandlerFunc) (got, saw string) {
	t.Setenv("TEST_KEY", "sk-secret")
	seen := make(chan string, 1)
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header); answer != nil {
			answer(w, r)
		}
	}))
	defer mock.Close()
	u, err := ParseUpstream("api", mock.URL+"/v1/", map[string]string{"x-key": "Token TEST_KEY"})
	if err != nil {
		t.Fatal(err)
	}
	g := &Gate{Upstreams: NewUpstreams([]*Upstream{u}, nil)}
	defer g.Upstreams.Close()
	job, host := Pipe()
	defer job.Close()
	go g.ServeUpstreams(t.Context(), host)
	if !strings.Contains(request, "\nHost:") {
		request += "\r\nHost: " + upstreamAddress
	}
	go fmt.Fprint(job, request, "\r\nConnection: close\r\n\r\n")
	all, _ := io.ReadAll(job)
	close(seen)
	return strings.ReplaceAll(string(all), mock.URL, "MOCK"), <-seen
}

var climbing = []string{
	"/..", "/../admin", "/a/../../admin", "/%2e%2e/admin", "/.%2E/admin", "/..%2fadmin", "/%252e%252e/admin", "/..%5cadmin", `/..\admin`,
	"/..;x/admin", "/..%00/admin", "/..%20/admin", "/.%09./admin", "/%ef%bc%8e%ef%bc%8e/admin", "/..%3f", "/%25%32%65./admin",
}

func TestTheKeyGoesOnlyBelowTheURL(t *testing.T) {
	for request, want := range map[string]string{
		"GET /api HTTP/1.1":                            "GET /v1",
		"DELETE /api/a%2Fb/c..d/?x=../y HTTP/1.1":      "DELETE /v1/a%2Fb/c..d/?x=../y",
		"GET /api/a|é%2Fb HTTP/1.1\r\nHost: localhost": "GET /v1/a%7C%C3%A9%2Fb",
		"GET /api//other.invalid/@x HTTP/1.1":          "GET /v1//other.invalid/@x",
		"GET http://localhost:61081/api/a HTTP/1.1":    "GET /v1/a",
		"GET /api/a HTTP/1.1\r\nX-Key: mine\r\nConnection: X-Key, Upgrade\r\nUpgrade: h2c\r\nX-Forwarded-Host: o\r\nX_Original_URL: /admin": "GET /v1/a",
	} {
		if _, saw := askUpstream(t, request, nil); saw != want+" map[X-Key:[Token sk-secret]]" {
			t.Errorf("%q became %q", request, saw)
		}
	}
	refused := []string{
		"GET /apiv2 HTTP/1.1", "GET / HTTP/1.1", "TRACE /api HTTP/1.1", "CONNECT other.invalid:80 HTTP/1.1",
		"GET http://other.invalid/api HTTP/1.1", "GET /api HTTP/1.1\r\nHost: other.invalid:61081",
	}
	for _, rest := range climbing {
		refused = append(refused, "GET /api"+rest+" HTTP/1.1")
	}
	for _, request := range refused {
		if got, saw := askUpstream(t, request, nil); saw != "" || !strings.HasPrefix(got, "HTTP/1.1 403") {
			t.Errorf("%q became %q, and got %q", request, saw, got)
		}
	}
}

func TestARedirectIsLeftToTheJob(t *testing.T) {
	for location, want := range map[string]string{
		"b?c=d": "http://127.0.0.1:61081/api/b?c=d", "/v1": "http://127.0.0.1:61081/api", "/v10": "MOCK/v10", "http://other.invalid/v1/a": "http://other.invalid/v1/a",
	} {
		got, _ := askUpstream(t, "GET /api/a HTTP/1.1", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusTemporaryRedirect)
		})
		if !strings.Contains(got, "Location: "+want+"\r\n") {
			t.Errorf("%s: got %q", location, got)
		}
	}
}

func FuzzUpstreamPath(f *testing.F) {
	for _, rest := range append(climbing, "/a/b", "") {
		f.Add(rest)
	}
	u, _ := ParseUpstream("api", "https://api.invalid/v1", nil)
	f.Fuzz(func(t *testing.T, rest string) {
		sent, err := url.ParseRequestURI("/api/" + rest)
		if err != nil {
			return
		}
		to, err := u.target(strings.TrimPrefix(pathAsSent(sent), "/api"), sent.RawQuery)
		if err != nil {
			return
		}
		again, err := url.ParseRequestURI(to.String())
		if err != nil || again.Host != "api.invalid" || !strings.HasPrefix(path.Clean(strings.ReplaceAll(again.Path, `\`, "/"))+"/", "/v1/") {
			t.Errorf("%q leads to %v", rest, to)
		}
	})
}

// hostProxy answers each CONNECT with a greeting, and returns what it is asked.
func hostProxy(t *testing.T, g *Gate, noProxy string) <-chan string {
	asked := make(chan string, 8)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.RequestURI
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\ngreeting")
	}))
	t.Cleanup(proxy.Close)
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "HTTP_PROXY": "", "http_proxy": "", "NO_PROXY": noProxy, "no_proxy": ""} {
		t.Setenv(name, value)
	}
	var err error
	if g.Via, err = HostProxyFromEnv(); err != nil {
		t.Fatal(err)
	}
	return asked
}

func TestTheHostsProxyIsAskedOnlyForWhatIsAllowed(t *testing.T) {
	const public = "93.184.215.14"
	for _, tt := range []struct{ request, resolves, asks, dials, answer string }{
		{"CONNECT a.example.org:443", public, "CONNECT a.example.org:443", "", "greeting"},
		{"CONNECT a.example.org:443", "", "CONNECT a.example.org:443", "", "greeting"},
		{"GET http://a.example.org/a|b?c", "", "GET http://a.example.org/a|b?c", "", "greeting"},
		{"CONNECT a.example.org:443", public + " 10.0.0.7", "", "", " 403 "},
		{"GET http://a.example.org/", "10.0.0.7", "", "", " 403 "},
		{"GET http://10.0.0.7/", "", "", "", " 403 "},
		{"CONNECT other.org:443", "", "", "", " 403 "},
		{"CONNECT direct.example.org:443", public, "", public + ":443", " 200 "},
	} {
		addresses := strings.Fields(tt.resolves)
		w := &world{names: map[string][]string{"a.example.org": addresses, "direct.example.org": addresses}, serve: func(c net.Conn) { c.Close() }}
		g := w.gate(t, "*.example.org")
		asked := hostProxy(t, g, "direct.example.org")
		answer, saw := ask(t, g, tt.request+" HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n", true), ""
		if len(asked) > 0 {
			saw = <-asked
		}
		if saw != tt.asks || strings.Join(w.dialled, " ") != tt.dials || !strings.Contains(answer, tt.answer) {
			t.Errorf("%+v: asked %q, dialled %v, and got %q", tt, saw, w.dialled, answer)
		}
	}
}

func TestAProxyThatCannotBeUsedIsAnError(t *testing.T) {
	for _, value := range []string{"", "socks5://u:secret@proxy.invalid", "http://u:secret@[bad"} {
		t.Setenv("HTTPS_PROXY", value)
		t.Setenv("https_proxy", "")
		if _, err := HostProxyFromEnv(); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", value, err)
		}
	}
}
