// Package client is the [api.Workspaces] of a server, reached over HTTP.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

const (
	dialTimeout     = 10 * time.Second
	maxIdleConns    = 256 // a batch uses one for each job that it runs at a time
	maxProblemBytes = 1 << 20
)

// Client is safe for concurrent use. It connects when it is first used.
type Client struct {
	host  string // as the user gave it
	base  string // what goes before a route
	token string
	http  *http.Client
}

var _ api.Workspaces = (*Client)(nil)

// New returns a client of the server at host: unix://PATH, or an http:// or
// https:// URL. The token may be empty.
func New(host, token string) (*Client, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	c := &Client{host: host, base: strings.TrimSuffix(host, "/"), token: strings.TrimSpace(token)}
	dial := dialer.DialContext
	if path, ok := strings.CutPrefix(host, "unix://"); ok && path != "" {
		c.base = "http://localhost"
		dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
	} else if u, err := url.Parse(host); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || strings.ContainsAny(host, "?#") {
		return nil, errors.New("want unix://PATH, http://HOST:PORT or https://HOST:PORT")
	}
	c.http = &http.Client{
		// No proxy from the environment, and no redirect: either would be given the token.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				if err != nil {
					return nil, dialError{err}
				}
				return conn, nil
			},
			TLSHandshakeTimeout: dialTimeout,
			MaxIdleConnsPerHost: maxIdleConns,
			IdleConnTimeout:     time.Minute,
			DisableCompression:  true,
		},
	}
	return c, nil
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// ErrNoServer means that no connection could be made.
var ErrNoServer = errors.New("no server")

// dialError means that nothing was sent.
type dialError struct{ error }

// awayError matches [api.ErrUnavailable], whose own text speaks of an engine.
type awayError struct{ error }

func (e awayError) Is(target error) bool {
	return target == api.ErrUnavailable || target == ErrNoServer && errors.Is(e.error, ErrNoServer)
}

// gatewayError is the failure of something in front of the server, such as a proxy.
type gatewayError struct{ error }

// broken classifies a failure of the connection.
func (c *Client) broken(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if e, ok := errors.AsType[dialError](err); ok {
		return &api.Error{Kind: api.KindNotRun, Err: awayError{fmt.Errorf("%w at %s: %w; start one with `warmpool serve`", ErrNoServer, c.host, e.error)}}
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &api.Error{Kind: api.KindNotRun, Err: fmt.Errorf("the server at %s: %w; name its authority's certificate in SSL_CERT_FILE", c.host, e)}
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return awayError{fmt.Errorf("the connection to the server at %s broke: %w", c.host, err)}
}

// route is a path of the API with its query, or why there is none.
type route struct {
	path  string
	query url.Values
	err   error
}

// named returns the route of one member of a collection.
func named(collection, name, rest string) route {
	if name == "" || name == "." || name == ".." { // a URL has no way to hold these
		return route{err: &api.Error{Kind: api.KindInvalid, Err: fmt.Errorf("%w: %q is not a name", pool.ErrInvalid, name)}}
	}
	return route{path: collection + "/" + url.PathEscape(name) + rest}
}

func (r route) with(key string, value any) route {
	if r.query == nil {
		r.query = url.Values{}
	}
	r.query.Set(key, fmt.Sprint(value))
	return r
}

func (c *Client) url(r route) string {
	if len(r.query) == 0 {
		return c.base + r.path
	}
	return c.base + r.path + "?" + r.query.Encode()
}

func (c *Client) header() http.Header {
	header := http.Header{}
	if c.token != "" {
		header.Set("Authorization", "Bearer "+c.token)
	}
	return header
}

// send returns an answer that is not an error. media is the type of body, which may be nil.
func (c *Client) send(ctx context.Context, method string, r route, media, accept string, body io.Reader) (*http.Response, error) {
	if r.err != nil {
		return nil, r.err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url(r), body)
	if err != nil {
		return nil, &api.Error{Kind: api.KindInvalid, Err: err}
	}
	request.Header = c.header()
	request.Header.Set("Accept", accept)
	if body != nil {
		request.Header.Set("Content-Type", media)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.broken(ctx, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

// refusal returns the error that an answer describes.
func (c *Client) refusal(response *http.Response) error {
	var problem api.Problem
	if err := json.UnmarshalRead(io.LimitReader(response.Body, maxProblemBytes), &problem); err != nil || problem.Code == "" {
		err := fmt.Errorf("%s answered %.80q, and not as a warmpool server does", c.host, response.Status)
		if response.StatusCode >= http.StatusInternalServerError {
			return gatewayError{err}
		}
		return err
	}
	return problem.Err()
}

// encode refuses text that is not UTF-8, which JSON would change.
func encode(request any) ([]byte, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, &api.Error{Kind: api.KindInvalid, Err: fmt.Errorf("a server takes only UTF-8 text: %w", err)}
	}
	return text, nil
}

// none stands for the answer of a call that has none.
type none struct{}

// exchange sends in as JSON, and reads the answer into out. Either may be nil.
// Keys that a newer server adds are ignored.
func (c *Client) exchange(ctx context.Context, method string, r route, in, out any) error {
	var body io.Reader
	if in != nil {
		text, err := encode(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(text)
	}
	response, err := c.send(ctx, method, r, api.MediaJSON, api.MediaJSON, body)
	if err != nil {
		return err
	}
	return c.receive(ctx, response, out)
}

// receive reads an answer into out, which may be nil.
func (c *Client) receive(ctx context.Context, response *http.Response, out any) error {
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return c.broken(ctx, err)
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(text, out); err != nil {
		return fmt.Errorf("the answer of %s: %w", c.host, err)
	}
	return nil
}

// call is exchange, and returns the answer.
func call[Out any](ctx context.Context, c *Client, method string, r route, in any) (out Out, err error) {
	err = c.exchange(ctx, method, r, in, &out)
	return out, err
}
