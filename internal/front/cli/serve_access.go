package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/warmpool/warmpool/internal/front/config"
)

const maxTokenBytes = 4 << 10

// access opens what the flags describe.
type access config.Access

// endpoint is a listener, and what a client needs to use it.
type endpoint struct {
	net.Listener
	host    string   // a value for WARMPOOL_HOST
	token   string   // empty only for a Unix socket
	secrets []string // paths that would let a container in, if they were mounted
}

func (c access) open(getenv func(string) string) (e endpoint, err error) {
	if e.token, err = c.token(getenv); err != nil {
		return e, err
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return e, errors.New("--tls-cert and --tls-key go together")
	}
	if c.Listen == "" {
		if c.Listen, err = config.DefaultSocket(getenv); err != nil {
			return e, err
		}
	}
	for _, name := range []string{c.TokenFile, c.TLSKey} {
		if name != "" {
			e.secrets = append(e.secrets, name)
		}
	}

	path, isSocket := strings.CutPrefix(c.Listen, config.UnixScheme)
	if !isSocket {
		e.Listener, e.host, err = c.listenTCP(e.token)
		return e, err
	}
	if c.TLSCert != "" {
		return e, errors.New("a Unix socket takes no TLS: drop --tls-cert and --tls-key, or give --listen HOST:PORT")
	}
	// This also keeps @name from meaning an abstract socket, which any user can open.
	if path, err = filepath.Abs(path); err != nil {
		return e, err
	}
	e.host, e.secrets = config.UnixScheme+path, append(e.secrets, path)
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

func (c access) listenTCP(token string) (listener net.Listener, host string, err error) {
	// The address that is judged is the one that is bound: a name is resolved once.
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if err := c.checkTCP(address.IP, token); err != nil {
		return nil, "", err
	}
	var secure *tls.Config
	if c.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	if listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, "", err
	}
	if secure == nil {
		return listener, "http://" + listener.Addr().String(), nil
	}
	return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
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
