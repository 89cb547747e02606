package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/warmpool/warmpool/internal/service/api"
)

// admit decides whether a request's sender may be served.
func (s *server) admit(rt route, c *call) error {
	switch {
	case s.fromForeignPage(c.r):
		return &api.Error{Kind: api.KindNotRun, Err: fmt.Errorf("%w: web pages may not call this server", api.ErrCrossOrigin)}
	case s.Token() != "" && !rt.public && !s.hasToken(c.r, rt.basicAuth):
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="warmpool"`)
		return &api.Error{Kind: api.KindNotRun, Err: fmt.Errorf(
			`%w: the token is missing or wrong: set WARMPOOL_TOKEN, or send "Authorization: Bearer TOKEN"`, api.ErrUnauthorized)}
	}
	return nil
}

// fromForeignPage covers every method, since a GET can open a WebSocket or start
// a workspace. Some WebSocket libraries name the server itself as the origin. So
// does a page whose name was rebound to this address, which only a token stops.
func (s *server) fromForeignPage(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "none" {
		return true
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	u, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(u.Host, r.Host) || s.Token() == ""
}

// hasToken compares hashes, so that its time does not tell the token's length.
func (s *server) hasToken(r *http.Request, basicAuth bool) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if _, password, ok := r.BasicAuth(); ok && basicAuth {
		scheme, token = "Bearer", password
	}
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.Token()))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
