package integration

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	clicontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// putProgram makes a shell script the first program of its name on PATH.
func putProgram(t *testing.T, name, script string) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// selfSigned returns a certificate that is its own authority, for both ends of a loopback connection.
func selfSigned(t *testing.T) *clicontext.TLSData {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return &clicontext.TLSData{CA: cert, Cert: cert, Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})}
}

// serveEngineOverTLS relays to the engine for clients that hold keys, and returns its address.
func serveEngineOverTLS(t *testing.T, keys *clicontext.TLSData) string {
	pair, err := tls.X509KeyPair(keys.Cert, keys.Key)
	check(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AppendCertsFromPEM(keys.CA)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			back, err := engine.Dialer()(t.Context())
			if err != nil {
				front.Close()
				continue
			}
			go relay(front, back)
			go relay(back, front)
		}
	}()
	return "tcp://" + listener.Addr().String()
}

func useCertPath(t *testing.T, keys *clicontext.TLSData) {
	dir := t.TempDir()
	for name, data := range keys.ToStoreTLSData().Files {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	t.Setenv("DOCKER_CERT_PATH", dir)
	t.Setenv("DOCKER_TLS_VERIFY", "1")
}

// wantRemoteEngine runs a job, sees the stream end with its container, and is refused a mount.
func wantRemoteEngine(t *testing.T, e docker.Engine) {
	t.Helper()
	config := pool.Config{Engine: e, Spec: container.Spec{Image: busybox}}
	p := newPool(t, config)
	lease := acquire(t, p)
	data := noiseBytes(1 << 20)
	check(t, lease.WriteFile(t.Context(), "data", data, 0o600))
	if got := execute(t, lease, container.Command("cat", "data")); string(got.Stdout) != string(data) {
		t.Errorf("got %d other bytes back", len(got.Stdout))
	}

	cmd := container.Shell("echo started; sleep 600")
	cmd.Stdout = onWrite(func([]byte) error {
		return engine.ContainerKill(t.Context(), marked(t, markOf(p))[0].ID, "KILL")
	})
	_, err := lease.Exec(t.Context(), cmd)
	wantErrorNaming(t, err, "unknown")

	config.Spec.Mounts = []container.Mount{{Source: t.TempDir(), Target: "/data"}}
	_, err = pool.New(t.Context(), testConfig(t, config))
	wantErrorNaming(t, err, "another machine")
}

func TestAnEngineIsReachedOverTLS(t *testing.T) {
	notOnCluster(t, "Docker's transports")
	keys := selfSigned(t)
	host := serveEngineOverTLS(t, keys)
	t.Setenv("DOCKER_HOST", host)

	t.Run("by the environment", func(t *testing.T) {
		useCertPath(t, keys)
		wantRemoteEngine(t, docker.Engine{})
	})
	t.Run("by a context", func(t *testing.T) {
		dir := t.TempDir()
		contexts := store.New(filepath.Join(dir, "contexts"), store.NewConfig(nil))
		check(t, contexts.CreateOrUpdate(store.Metadata{Name: "far", Endpoints: map[string]any{"docker": clicontext.EndpointMetaBase{Host: host}}}))
		check(t, contexts.ResetEndpointTLSMaterial("far", "docker", keys.ToStoreTLSData()))
		t.Setenv("DOCKER_CONFIG", dir)
		t.Setenv("DOCKER_CONTEXT", "far")
		t.Setenv("DOCKER_HOST", "")
		wantRemoteEngine(t, docker.Engine{})
	})
	t.Run("but not one that another authority signed", func(t *testing.T) {
		useCertPath(t, &clicontext.TLSData{CA: selfSigned(t).CA, Cert: keys.Cert, Key: keys.Key})
		_, err := pool.New(t.Context(), testConfig(t, pool.Config{}))
		wantErrorNaming(t, err, "unknown authority")
	})
}

func TestAnEngineIsReachedOverSSH(t *testing.T) {
	notOnCluster(t, "Docker's transports")
	log := filepath.Join(t.TempDir(), "args")
	t.Setenv("SSH_LOG", log)
	t.Setenv("SSH_ENGINE", engine.DaemonHost())
	putProgram(t, "ssh", `echo "$*" >"$SSH_LOG"; DOCKER_HOST=$SSH_ENGINE exec docker system dial-stdio`)
	t.Setenv("DOCKER_HOST", "ssh://me@engine.invalid:2222")
	t.Setenv("HTTP_PROXY", "http://proxy.invalid")
	wantRemoteEngine(t, docker.Engine{})
	wantCLIText(t, textSoFar(log), "-l me", "-p 2222", "-- engine.invalid docker system dial-stdio")

	t.Setenv("CONTAINER_HOST", "ssh://me@engine.invalid/run/p.sock")
	t.Setenv("CONTAINER_SSHKEY", "/keys/id")
	putProgram(t, "ssh", `echo "$*" >"$SSH_LOG"; read -r request; echo 'Permission denied (publickey).' >&2; exit 255`)
	_, err := pool.New(t.Context(), testConfig(t, pool.Config{Engine: docker.Engine{Podman: true}}))
	wantErrorNaming(t, err, "publickey")
	wantCLIText(t, textSoFar(log), "-i /keys/id", "podman --remote", "unix:///run/p.sock")
}
