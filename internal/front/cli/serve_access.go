package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

const maxTokenBytes = 4 << 10

// access is what the flags say about who can reach a server.
type access struct {
	listen          string
	tokenFile       string
	tlsCert, tlsKey string
	allowPlaintext  bool
}

// The token has no flag of its own, since every user can read a command line.
func (c *access) define(f *pflag.FlagSet) {
	f.Var(&value{kind: "unix://PATH|HOST:PORT", set: func(text string) error {
		c.listen = text
		return checkListen(text)
	}}, "listen", "where to listen; port 0 picks one (default: a socket in the default state folder)")
	f.StringVar(&c.tokenFile, "token-file", "", "admit only clients that send the token in `FILE` (default $WARMPOOL_TOKEN)")
	f.StringVar(&c.tlsCert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`")
	f.StringVar(&c.tlsKey, "tls-key", "", "the PEM `FILE` of the certificate's key")
	f.BoolVar(&c.allowPlaintext, "allow-plaintext", false, "listen beyond loopback with no TLS, as behind a proxy that adds it")
}

func checkListen(text string) error {
	if path, ok := strings.CutPrefix(text, unixScheme); ok && path != "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(text) // the port is empty if that fails
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("want unix://PATH, or HOST:PORT such as 127.0.0.1:7070")
	}
	return nil
}

// door is a listener, and what a client needs to get in.
type door struct {
	net.Listener
	host    string   // a value for WARMPOOL_HOST
	token   string   // empty only for a Unix socket
	secrets []string // paths that would let a container in, if they were mounted
}

func (c access) open(getenv func(string) string) (d door, err error) {
	if d.token, err = c.token(getenv); err != nil {
		return d, err
	}
	if (c.tlsCert == "") != (c.tlsKey == "") {
		return d, errors.New("--tls-cert and --tls-key go together")
	}
	if c.listen == "" {
		if c.listen, err = defaultSocket(getenv); err != nil {
			return d, err
		}
	}
	for _, name := range []string{c.tokenFile, c.tlsKey} {
		if name != "" {
			d.secrets = append(d.secrets, name)
		}
	}

	path, isSocket := strings.CutPrefix(c.listen, unixScheme)
	if !isSocket {
		d.Listener, d.host, err = c.listenTCP(d.token)
		return d, err
	}
	if c.tlsCert != "" {
		return d, errors.New("a Unix socket takes no TLS: drop --tls-cert and --tls-key, or give --listen HOST:PORT")
	}
	// This also keeps @name from meaning an abstract socket, which any user can open.
	if path, err = filepath.Abs(path); err != nil {
		return d, err
	}
	d.host, d.secrets = unixScheme+path, append(d.secrets, path)
	d.Listener, err = listenUnix(path)
	return d, err
}

func (c access) token(getenv func(string) string) (string, error) {
	source, text := "WARMPOOL_TOKEN", getenv("WARMPOOL_TOKEN")
	if c.tokenFile != "" {
		data, err := readSmallFile(c.tokenFile, maxTokenBytes)
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		source, text = c.tokenFile, strings.TrimPrefix(string(data), "\ufeff")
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
	address, err := net.ResolveTCPAddr("tcp", c.listen)
	if err != nil {
		return nil, "", fmt.Errorf("--listen: %w", err)
	}
	if err := c.checkTCP(address.IP, token); err != nil {
		return nil, "", err
	}
	var config *tls.Config
	if c.tlsCert != "" {
		certificate, err := tls.LoadX509KeyPair(c.tlsCert, c.tlsKey)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	if listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, "", err
	}
	if config == nil {
		return listener, "http://" + listener.Addr().String(), nil
	}
	return tls.NewListener(listener, config), "https://" + listener.Addr().String(), nil
}

func (c access) checkTCP(ip net.IP, token string) error {
	switch {
	case token == "":
		return fmt.Errorf("--listen %s needs a token, since others can reach a TCP port: set WARMPOOL_TOKEN, or give --token-file", c.listen)
	case !ip.IsLoopback() && c.tlsCert == "" && !c.allowPlaintext:
		return fmt.Errorf("--listen %s would let the token cross the network in the clear: give --tls-cert and --tls-key, or --allow-plaintext", c.listen)
	}
	return nil
}
