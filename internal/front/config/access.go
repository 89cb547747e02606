package config

import (
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Access is what the flags say about who can reach a server.
type Access struct {
	Listen          string
	TokenFile       string
	TLSCert, TLSKey string
	AllowPlaintext  bool
}

// The token has no flag of its own, since every user can read a command line.
func (c *Access) define(f *pflag.FlagSet) {
	f.Var(&value{kind: "unix://PATH|HOST:PORT", set: func(text string) error {
		c.Listen = text
		return checkListen(text)
	}}, "listen", "where to listen; port 0 picks one (default: a socket in the default state folder)")
	f.StringVar(&c.TokenFile, "token-file", "", "admit only clients that send the token in `FILE` (default $WARMPOOL_TOKEN)")
	f.StringVar(&c.TLSCert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`")
	f.StringVar(&c.TLSKey, "tls-key", "", "the PEM `FILE` of the certificate's key")
	f.BoolVar(&c.AllowPlaintext, "allow-plaintext", false, "listen beyond loopback with no TLS, as behind a proxy that adds it")
}

func checkListen(text string) error {
	if path, ok := strings.CutPrefix(text, UnixScheme); ok && path != "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(text) // the port is empty if that fails
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("want unix://PATH, or HOST:PORT such as 127.0.0.1:7070")
	}
	return nil
}
