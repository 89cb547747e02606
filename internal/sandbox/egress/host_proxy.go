package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// HostProxy is the proxy that the host's own environment names. Nil means none.
type HostProxy struct {
	choose func(*url.URL) (*url.URL, error)
}

// HostProxyFromEnv reads HTTPS_PROXY and NO_PROXY. Plain HTTP takes HTTP_PROXY, if that is set.
// Errors do not quote a value, which may hold a password.
func HostProxyFromEnv() (*HostProxy, error) {
	config := httpproxy.FromEnvironment()
	config.HTTPProxy = cmp.Or(config.HTTPProxy, config.HTTPSProxy)
	all := (&httpproxy.Config{HTTPProxy: config.HTTPProxy, HTTPSProxy: config.HTTPSProxy}).ProxyFunc()
	for _, scheme := range []string{"https", "http"} {
		// For a value that it cannot read, the library goes direct, or takes the scheme for the host.
		via, _ := all(&url.URL{Scheme: scheme, Host: "any.invalid"})
		if via == nil || via.Hostname() == "" || len(via.Path) > 1 || via.Scheme != "http" && via.Scheme != "https" {
			return nil, errors.New("--use-host-proxy wants HTTPS_PROXY, and HTTP_PROXY if that is set, to be a URL such as http://proxy.example.com:3128")
		}
	}
	return &HostProxy{config.ProxyFunc()}, nil
}

// forURL returns nil for a target that is reached directly.
func (p *HostProxy) forURL(target *url.URL) *url.URL {
	if p == nil {
		return nil
	}
	via, _ := p.choose(target) // it fails only in a CGI program
	return via
}

func (p *HostProxy) forRequest(r *http.Request) (*url.URL, error) { return p.forURL(r.URL), nil }

// connectVia has a proxy open a tunnel to address, which is canonical.
func connectVia(ctx context.Context, via *url.URL, address string) (_ net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*dialTimeout)
	defer cancel()
	dial, port := new(net.Dialer).DialContext, "80"
	if via.Scheme == "https" {
		dial, port = new(tls.Dialer).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer func() {
		if !stop() || err != nil {
			conn.Close()
			err = cmp.Or(ctx.Err(), err)
		}
	}()

	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, _ := via.User.Password(); via.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxHeader)}), request) //nolint:bodyclose // the rest is the tunnel
	if err == nil && response.StatusCode/100 != 2 {
		err = proxyStatusError(response.StatusCode)
	}
	return conn, err
}

// byteByByte keeps a buffer from taking what follows a header, as the greeting of an SSH server does.
type byteByByte struct{ r io.Reader }

func (b byteByByte) Read(p []byte) (int, error) { return b.r.Read(p[:min(len(p), 1)]) }

type proxyStatusError int

func (e proxyStatusError) Error() string {
	return fmt.Sprintf("the host's proxy answered %d %s", int(e), http.StatusText(int(e)))
}

// proxyFailed logs why, and returns an error for the job, which is not told where the proxy is.
func (g *Gate) proxyFailed(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	g.Logger.Warn().Err(err).Msg("no connection through the host's proxy")
	if status, ok := errors.AsType[proxyStatusError](err); ok {
		return status
	}
	return errors.New("the host's proxy gave no answer: warmpool's log says why")
}
