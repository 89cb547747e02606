package docker

import (
	"cmp"
	"crypto/tls"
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
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"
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

// tlsFromEnv follows the docker command: DOCKER_CERT_PATH alone turns nothing on,
// and only DOCKER_TLS without DOCKER_TLS_VERIFY leaves the server unchecked.
func tlsFromEnv() (*tls.Config, error) {
	verify := os.Getenv(client.EnvTLSVerify) != ""
	if !verify && os.Getenv("DOCKER_TLS") == "" {
		return nil, nil
	}
	dir := cmp.Or(os.Getenv(client.EnvOverrideCertPath), configDir())
	options := tlsFiles(dir, !verify)
	options.CAFile = filepath.Join(dir, "ca.pem") // here it is required
	config, err := tlsconfig.Client(options)
	if err != nil {
		return nil, fmt.Errorf("the TLS files of DOCKER_CERT_PATH, in %s: %w", dir, err)
	}
	return config, nil
}

// tlsFiles names those of the docker command's three files that dir has.
func tlsFiles(dir string, skipVerify bool) tlsconfig.Options {
	ifThere := func(name string) string {
		if _, err := os.Stat(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		return filepath.Join(dir, name)
	}
	return tlsconfig.Options{
		CAFile: ifThere("ca.pem"), CertFile: ifThere("cert.pem"), KeyFile: ifThere("key.pem"),
		InsecureSkipVerify: skipVerify, ExclusiveRootPools: true,
	}
}

func (c candidate) tlsConfig() (*tls.Config, error) {
	if c.tls == nil {
		return nil, nil
	}
	return c.tls()
}
