package integration

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/process"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// listen serves a port of the host's loopback, and counts its connections.
func listen(t *testing.T, serve func(*net.TCPConn)) (port int, connections *atomic.Int64) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	connections = new(atomic.Int64)
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			connections.Add(1)
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, connections
}

// publish makes a wheel, an npm package and a git repository, laid out as their servers have them.
const publish = `set -e; mkdir -p site/simple/tiny site/npm w/tiny-1.0.dist-info package
	cd w; echo 'name = "from pip"' > tiny.py; touch tiny-1.0.dist-info/RECORD
	printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > tiny-1.0.dist-info/METADATA
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > tiny-1.0.dist-info/WHEEL
	python3 -m zipfile -c ../site/simple/tiny/tiny-1.0-py3-none-any.whl *; cd ..
	echo '{"name": "tiny", "version": "1.0.0"}' > package/package.json; echo 'module.exports = "from npm"' > package/index.js
	tar czf site/npm/tiny.tgz package
	echo '{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "'$URL'/npm/tiny.tgz"}}}}' > site/npm/tiny
	git init -q r; echo 'from git' > r/f; git -C r add f; git -C r -c user.name=t -c user.email=t@example.test commit -qm f
	git clone -q --bare r site/r.git; git -C site/r.git update-server-info
	head -c 20M /dev/urandom > site/large; sha256sum < site/large > site/sum`

const fetchAll = `set -e
	pip install -q --disable-pip-version-check --index-url $URL/simple --target lib tiny; PYTHONPATH=lib python3 -c 'import tiny; print(tiny.name)'
	npm install --silent --no-audit --no-update-notifier --registry $URL/npm tiny; node -p 'require("tiny")'
	git clone -q $URL/r.git; cat r/f
	test "$(curl -fsS $URL/large | sha256sum)" = "$(curl -fsS $URL/sum)"; echo from curl`

func TestToolsFetchThroughTheAllowList(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "https": httptest.NewTLSServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := t.TempDir()
			server := start(http.FileServer(http.Dir(site)))
			defer server.Close()
			unlisted, connections := listen(t, func(*net.TCPConn) {})
			env := map[string]string{"URL": server.URL}
			for name := range strings.FieldsSeq("PIP_CERT NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CURL_CA_BUNDLE") {
				if server.TLS != nil {
					env[name] = "/tmp/ca.pem"
				}
			}
			var log liveText
			p := newPool(t, pool.Config{Logger: zerolog.New(&log), Spec: container.Spec{Env: env, AllowHosts: []string{server.Listener.Addr().String()}}})
			lease := acquire(t, p)
			if server.TLS != nil {
				check(t, lease.WriteFile(t.Context(), "/tmp/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644))
			}
			sh(t, lease, "mkdir made; cd made; "+publish)
			check(t, lease.CopyOut(t.Context(), "made/site", site))
			wantText(t, "what came", sh(t, lease, fetchAll), "from pip\nfrom npm\nfrom git\nfrom curl")

			target := fmt.Sprint("127.0.0.1:", unlisted)
			refusals := sh(t, lease, fmt.Sprintf(`curl -sS http://%s; curl -sSv https://%[1]s 2>&1; curl -sS --noproxy '*' http://%[1]s 2>&1; :`, target))
			if strings.Count(refusals, "--allow-host "+target) != 2 || connections.Load() != 0 || p.Boundary().Network != onCluster {
				t.Errorf("%d connections came of:\n%s", connections.Load(), refusals)
			}
			wantCLIText(t, log.String(), `"host":"`+target+`"`, "connection refused")
		})
	}
}

func TestAHostPortAppearsAndItsConnectionsEndWithTheLease(t *testing.T) {
	t.Parallel()
	var ended atomic.Int64
	echo, connections := listen(t, func(conn *net.TCPConn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
		ended.Add(1)
	})
	other, strays := listen(t, func(*net.TCPConn) {})
	p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{HostPorts: []int{echo}}})
	client := fmt.Sprintf(`import concurrent.futures, os, socket
def echo(size):
    data = os.urandom(size)
    with socket.create_connection(("127.0.0.1", %d)) as s:
        s.sendall(data); s.shutdown(socket.SHUT_WR)
        return s.makefile("rb").read() == data
print(all(concurrent.futures.ThreadPoolExecutor(20).map(echo, [0, 5 << 20] + [100] * 300)), socket.socket().connect_ex(("127.0.0.1", %d)))`, echo, other)

	for range 2 {
		lease := acquire(t, p)
		wantText(t, "the echoes", string(execute(t, lease, container.Command("python3", "-c", client)).Stdout), fmt.Sprintln("True", int(syscall.ECONNREFUSED)))
		before := connections.Load()
		sh(t, lease, fmt.Sprintf(`bash -c 'exec 5<>/dev/tcp/127.0.0.1/%d; sleep 300' & env | grep -ci proxy | grep -x 0`, echo))
		eventually(t, "it is connected", func() bool { return connections.Load() > before })
		lease.Release()
		eventually(t, "every connection has ended", func() bool { return ended.Load() == connections.Load() })
	}
	if stats := p.Stats(); stats.Created != 1 && !onCluster || strays.Load() != 0 { // TIME_WAIT costs a pod
		t.Errorf("%d stray connections, and %+v", strays.Load(), stats)
	}
}

func TestABreakStaysABreakAndFreesItsSlot(t *testing.T) {
	t.Parallel()
	breaks, _ := listen(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	closes, _ := listen(t, func(*net.TCPConn) {})
	holds, _ := listen(t, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "x")
		<-t.Context().Done()
	})
	lease := newLease(t, container.Spec{HostPorts: []int{breaks, closes, holds}})
	res := execute(t, lease, container.Command("python3", "-uc", fmt.Sprintf(`import socket
def dial(port): return socket.create_connection(("127.0.0.1", port))
try: s = dial(%d); s.send(b"x"); s.recv(1)
except ConnectionResetError: print("reset")
try:
    s = dial(%d); s.recv(1)
    while True: s.send(b"x" * 4096)
except ConnectionError: print("broken")
print(sum(len(dial(%d).recv(1)) for _ in range(200)))`, breaks, closes, holds)))
	wantText(t, "what the job saw", string(res.Stdout)+string(res.Stderr), "reset\nbroken\n200\n")
}

func TestAWorkspaceKeepsItsHostPortAcrossServers(t *testing.T) {
	t.Parallel()
	port, _ := listen(t, func(conn *net.TCPConn) { fmt.Fprint(conn, "hello") })
	s := startServer(t, "--host-port", fmt.Sprint(port))
	_, err := s.Create(t.Context(), "w", api.WorkspaceOptions{})
	check(t, err)
	s.end(os.Interrupt, 0)
	s.start()
	wantText(t, "the answer", s.sh("w", fmt.Sprintf("bash -c 'cat </dev/tcp/127.0.0.1/%d'", port)), "hello")
}

func TestAnAllowListThatWouldNotHoldIsRefused(t *testing.T) {
	t.Parallel()
	hosts := []string{"example.test"}
	for cause, config := range map[string]pool.Config{
		"full network":  {Spec: container.Spec{AllowHosts: hosts, Network: container.NetworkFull}},
		"whole network": {Spec: container.Spec{AllowHosts: hosts}, Engine: process.Engine{}},
		"want NAME":     {Spec: container.Spec{AllowHosts: []string{"https://example.test/"}}},
		"host port 0":   {Spec: container.Spec{HostPorts: []int{0}}},
	} {
		_, err := pool.New(t.Context(), testConfig(t, config))
		wantCLIText(t, fmt.Sprint(err), cause)
	}
}
