package cli

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func fileWith(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// failsWith reports whether err holds want, or is nil if want is empty.
func failsWith(err error, want string) bool {
	return (err == nil) == (want == "") && (err == nil || strings.Contains(err.Error(), want))
}

func TestTCPNeedsATokenAndBeyondLoopbackTLSOrAWaiver(t *testing.T) {
	for _, c := range []struct {
		access
		ip          net.IP
		token, want string
	}{
		{access{}, net.IPv6loopback, "", "needs a token"},
		{access{TLSCert: "c", AllowPlaintext: true}, nil, "", "needs a token"},
		{access{}, net.IPv6loopback, "t", ""},
		{access{}, nil, "t", "--allow-plaintext"}, // as for ":7070"
		{access{}, net.IPv4zero, "t", "--allow-plaintext"},
		{access{TLSCert: "c"}, net.IPv4zero, "t", ""},
		{access{AllowPlaintext: true}, net.IPv4zero, "t", ""},
	} {
		if err := c.checkTCP(c.ip, c.token); !failsWith(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestATokenFileHoldsOneWord(t *testing.T) {
	for content, want := range map[string]string{"abc": "abc", "\ufeffabc\r\n": "abc", "": "", "\n": "", "a b": "", "a\nb": "", strings.Repeat("a", 5000): ""} {
		got, err := access{TokenFile: fileWith(t, []byte(content))}.token(environment{"WARMPOOL_TOKEN": "other"}.get)
		if got != want || (err == nil) != (want != "") {
			t.Errorf("%.20q: got %q, %v", content, got, err)
		}
	}
}

func TestTLSIsServedWithTheGivenCertificate(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate for loopback, and a client that trusts it
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	d, err := access{
		Listen:  "127.0.0.1:0",
		TLSCert: fileWith(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})),
		TLSKey:  fileWith(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}.open(environment{"WARMPOOL_TOKEN": "t"}.get)
	if err != nil {
		t.Fatal(err)
	}
	srv := &httptest.Server{Listener: d, Config: &http.Server{Handler: http.NotFoundHandler()}}
	srv.Start()
	defer srv.Close()
	res, err := lender.Client().Get(d.host)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.TLS == nil || res.StatusCode != http.StatusNotFound {
		t.Errorf("%s answers %s, with TLS %v", d.host, res.Status, res.TLS)
	}
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir()) // for a short path
	first, err := listenUnix("s")
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat("s"); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the socket: %v, %v", info, err)
	}
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"s": "already listening", "file": "is not a socket", strings.Repeat("s", 200): "shorter"} {
		if _, err := listenUnix(path); !failsWith(err, want) {
			t.Errorf("%.20s: got %v; want %q", path, err, want)
		}
	}

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	second, err := listenUnix("s")
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
}
