package docker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/cli/cli/connhelper/ssh"
	clicontext "github.com/docker/cli/cli/context"
	"github.com/docker/docker/client"
)

// newClient returns a client for c without contacting it.
func (c candidate) newClient() (*client.Client, error) {
	// A Docker that is stopping refuses new connections but serves old ones, on
	// which a create fails halfway and leaves its volumes behind. Only with ssh
	// is a new connection too dear.
	transport := &http.Transport{
		DisableKeepAlives:   !strings.HasPrefix(c.host, "ssh://"),
		MaxIdleConnsPerHost: 6, IdleConnTimeout: 30 * time.Second,
	}
	opts := []client.Opt{
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithVersionFromEnv(),
	}
	switch scheme, _, hasScheme := strings.Cut(c.host, "://"); {
	case c.local():
		opts = append(opts, client.WithHost(c.host))
	case scheme == "ssh":
		helper, err := c.sshHelper()
		if err != nil {
			return nil, err
		}
		opts = append(opts, client.WithHost(helper.Host), client.WithDialContext(helper.Dialer),
			func(*client.Client) error { transport.Proxy = nil; return nil }) // HTTP_PROXY is not for a tunnel
	case scheme == "tcp", !hasScheme && !strings.Contains(c.host, "/"):
		var err error
		if transport.TLSClientConfig, err = c.tlsConfig(); err != nil {
			return nil, err
		}
		host, err := tcpAddress(c.host, transport.TLSClientConfig != nil)
		if err != nil {
			return nil, err
		}
		opts = append(opts, client.WithHost(host))
	default:
		return nil, errors.New("it must start with unix://, tcp://, ssh:// or npipe://")
	}
	return client.NewClientWithOpts(opts...)
}

func (c candidate) local() bool {
	return strings.HasPrefix(c.host, "unix://") || strings.HasPrefix(c.host, "npipe://")
}

// tcpAddress fills in the parts that the docker command lets a user leave out.
func tcpAddress(host string, secure bool) (string, error) {
	u, err := url.Parse("tcp://" + strings.TrimPrefix(host, "tcp://"))
	if err != nil {
		return "", err
	}
	port := "2375"
	if secure {
		port = "2376"
	}
	u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), port))
	return u.String(), nil
}

// sshHelper runs the user's ssh program, once for each connection.
func (c candidate) sshHelper() (*connhelper.ConnectionHelper, error) {
	if !c.podmanSSH {
		return connhelper.GetConnectionHelper(c.host)
	}
	spec, err := ssh.ParseURL(c.host)
	if err != nil {
		return nil, err
	}
	flags := []string{"-T", "-o", "ConnectTimeout=30"}
	if key := os.Getenv("CONTAINER_SSHKEY"); key != "" {
		flags = append(flags, "-i", key)
	}
	remote := []string{"podman", "--remote"}
	if strings.Trim(spec.Path, "/") != "" {
		remote = append(remote, "--url=unix://"+spec.Path)
	}
	args, err := spec.Command(flags, append(remote, "system", "dial-stdio")...)
	if err != nil {
		return nil, err
	}
	return connhelper.GetCommandConnectionHelper("ssh", args...)
}

// tlsMaterial is PEM text. Any of it may be missing.
type tlsMaterial struct {
	clicontext.TLSData
	skipVerify bool
}

// tlsFromEnv follows the docker command: DOCKER_CERT_PATH alone turns nothing on,
// and only DOCKER_TLS without DOCKER_TLS_VERIFY leaves the server unchecked.
func tlsFromEnv() (*tlsMaterial, error) {
	verify := os.Getenv(client.EnvTLSVerify) != ""
	if !verify && os.Getenv("DOCKER_TLS") == "" {
		return nil, nil
	}
	dir := cmp.Or(os.Getenv(client.EnvOverrideCertPath), configDir())
	read := func(name string, required bool) ([]byte, error) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil || !required && errors.Is(err, fs.ErrNotExist) {
			return data, nil
		}
		return nil, fmt.Errorf("set DOCKER_CERT_PATH to the folder of the TLS files: %w", err)
	}
	ca, caErr := read("ca.pem", verify)
	cert, certErr := read("cert.pem", false)
	key, keyErr := read("key.pem", false)
	return &tlsMaterial{clicontext.TLSData{CA: ca, Cert: cert, Key: key}, !verify}, cmp.Or(caErr, certErr, keyErr)
}

func (c candidate) tlsConfig() (*tls.Config, error) {
	if c.tls == nil {
		return nil, nil
	}
	material, err := c.tls()
	if material == nil || err != nil {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: material.skipVerify}
	if material.CA != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(material.CA) {
			return nil, errors.New("ca.pem holds no certificate")
		}
	}
	if material.Cert != nil || material.Key != nil {
		pair, err := tls.X509KeyPair(material.Cert, material.Key)
		if err != nil {
			return nil, fmt.Errorf("cert.pem and key.pem: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
