package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/docker/go-connections/tlsconfig"

	"github.com/warmpool/warmpool/internal/front/config"
)

const maxTokenBytes = 4 << 10

// access opens what the flags describe.
type access config.Access

// secrets are what a reload can replace.
type secrets struct {
	token string      // empty only for a Unix socket
	tls   *tls.Config // or nil
	files []string    // that hold them
}

// endpoint is a listener, and what a client needs to use it. A container that had
// its sockets or its secrets' files mounted could get in.
type endpoint struct {
	net.Listener
	host    string // a value for WARMPOOL_HOST
	sockets []string
	secrets atomic.Pointer[secrets]
}

func (e *endpoint) token() string { return e.secrets.Load().token }

func (c access) readSecrets(getenv func(string) string) (_ *secrets, err error) {
	s := &secrets{files: slices.DeleteFunc([]string{c.TokenFile, c.TLSKey}, func(name string) bool { return name == "" })}
	if s.token, err = c.token(getenv); err != nil {
		return nil, err
	}
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	case c.TLSCert == "":
		return s, nil
	case c.Listen == "" || strings.HasPrefix(c.Listen, config.UnixScheme):
		return nil, errors.New("a Unix socket takes no TLS: drop --tls-cert and --tls-key, or give --listen HOST:PORT")
	}
	if s.tls, err = tlsconfig.Server(tlsconfig.Options{CertFile: c.TLSCert, KeyFile: c.TLSKey}); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return s, nil
}

func (c access) open(getenv func(string) string) (*endpoint, error) {
	s, err := c.readSecrets(getenv)
	if err != nil {
		return nil, err
	}
	e := new(endpoint)
	e.secrets.Store(s)
	if c.Listen == "" {
		if c.Listen, err = config.DefaultSocket(getenv); err != nil {
			return nil, err
		}
	}
	path, isSocket := strings.CutPrefix(c.Listen, config.UnixScheme)
	if !isSocket {
		return e, c.listenTCP(e)
	}
	// This also keeps @name from meaning an abstract socket, which any user can open.
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	e.host, e.sockets = config.UnixScheme+path, []string{path}
	e.Listener, err = listenUnix(path)
	return e, err
}

func (c access) token(getenv func(string) string) (string, error) {
	source, text := "WARMPOOL_TOKEN", getenv("WARMPOOL_TOKEN")
	if c.TokenFile != "" {
		data, err := config.ReadSmallFile(c.TokenFile, maxTokenBytes)
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		source, text = c.TokenFile, strings.TrimPrefix(string(data), "\ufeff")
	} else if text == "" {
		return "", nil
	}
	token := strings.TrimSpace(text)
	if token == "" || len(token) > maxTokenBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s holds no token: want one word of ASCII, such as `openssl rand -hex 32` prints", source)
	}
	return token, nil
}

func (c access) listenTCP(e *endpoint) error {
	// The address that is judged is the one that is bound: a name is resolved once.
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if err := c.checkTCP(address.IP, e.token()); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	if e.Listener, e.host = listener, "http://"+listener.Addr().String(); c.TLSCert != "" {
		latest := func(*tls.ClientHelloInfo) (*tls.Config, error) { return e.secrets.Load().tls, nil }
		e.Listener, e.host = tls.NewListener(listener, &tls.Config{GetConfigForClient: latest}), "https://"+listener.Addr().String()
	}
	return nil
}

func (c access) checkTCP(ip net.IP, token string) error {
	switch {
	case token == "":
		return fmt.Errorf("--listen %s needs a token, since others can reach a TCP port: set WARMPOOL_TOKEN, or give --token-file", c.Listen)
	case !ip.IsLoopback() && c.TLSCert == "" && !c.AllowPlaintext:
		return fmt.Errorf("--listen %s would let the token cross the network in the clear: give --tls-cert and --tls-key, or --allow-plaintext", c.Listen)
	}
	return nil
}
