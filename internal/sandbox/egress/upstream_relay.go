package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The ports of a container's loopback that lead to the proxy and to the upstreams. They are
// above the range from which Linux picks.
const (
	ProxyPort    = 61080
	UpstreamPort = 61081
)

var upstreamAddress = fmt.Sprint("127.0.0.1:", UpstreamPort)

// Upstreams are those of a pool, whose containers share their connections.
type Upstreams struct {
	byName    map[string]*Upstream
	transport *http.Transport
}

// NewUpstreams returns nil for none. via may be nil.
func NewUpstreams(all []*Upstream, via *HostProxy) *Upstreams {
	if len(all) == 0 {
		return nil
	}
	u := &Upstreams{byName: map[string]*Upstream{}, transport: &http.Transport{
		Proxy:               via.forRequest,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 16,
		DisableCompression: true, ForceAttemptHTTP2: true,
	}}
	for _, each := range all {
		u.byName[each.name] = each
	}
	return u
}

// Close ends the idle connections. It does nothing for nil.
func (u *Upstreams) Close() {
	if u != nil {
		u.transport.CloseIdleConnections()
	}
}

// ServeUpstreams answers a job's connection to [UpstreamPort], until either side or ctx ends it.
func (g *Gate) ServeUpstreams(ctx context.Context, job *Conn) {
	defer context.AfterFunc(ctx, job.Abort)()
	serve(job, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.Context(), cancel)() // an answer that no one reads may cost money
		if err := g.current().relay(w, r.WithContext(ctx)); err != nil {
			g.Logger.Warn().Str("cause", err.Error()).Msg("upstream request refused")
			http.Error(w, "warmpool refused the request: "+err.Error(), http.StatusForbidden)
		}
	})
}

// relay returns an error, of fixed words, if it has sent nothing.
func (g *Gate) relay(w http.ResponseWriter, r *http.Request) error {
	path := strings.TrimPrefix(pathAsSent(r.URL), "/")
	name, _, _ := strings.Cut(path, "/")
	switch upgrade := r.Header.Get("Upgrade"); {
	case g.Upstreams == nil || g.Upstreams.byName[name] == nil:
		return errors.New("no upstream has that name: use the URL in WARMPOOL_UPSTREAM_NAME")
	case !slices.Contains(loopbackNames, (&url.URL{Host: r.Host}).Hostname()):
		return errors.New("it names another host than the upstream's local one")
	case strings.EqualFold(r.Method, http.MethodTrace), strings.EqualFold(r.Method, "TRACK"), r.Method == http.MethodConnect:
		return errors.New("its method would have the upstream echo the request, or open a tunnel")
	case upgrade != "" && !strings.EqualFold(upgrade, "websocket"):
		r.Header.Del("Upgrade") // in h2c, the paths could not be checked
	}
	u, added := g.Upstreams.byName[name], http.Header{}
	target, err := u.target(path[len(name):], r.URL.RawQuery)
	if err == nil {
		err = u.addHeaders(added)
	}
	if err != nil {
		return err
	}

	_ = http.NewResponseController(w).EnableFullDuplex() // the server is HTTP/1
	(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, r.Out.Host, r.Out.Trailer = target, "", nil
			for header := range r.Out.Header {
				if reroutes(header) {
					delete(r.Out.Header, header)
				}
			}
			for header, value := range added {
				r.Out.Header[header] = value
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if to, err := response.Location(); err == nil {
				response.Header.Set("Location", u.localLocation(to))
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				g.Logger.Warn().Str("upstream", name).Str("error", fmt.Sprintf("%.500s", u.redact(err.Error()))).Msg("an upstream does not answer")
			}
			http.Error(w, "warmpool got no answer from the upstream "+name+": its log says why", http.StatusBadGateway)
		},
		Transport: g.Upstreams.transport, ErrorLog: silent, FlushInterval: -1,
	}).ServeHTTP(w, r)
	return nil
}

// reroutes reports whether some servers take a header for the request's host, path or method.
func reroutes(header string) bool {
	header = strings.ReplaceAll(strings.ToLower(header), "_", "-")
	return slices.ContainsFunc([]string{"x-forwarded-", "x-original-", "x-rewrite-", "x-host", "x-http-", "x-method-override"},
		func(prefix string) bool { return strings.HasPrefix(header, prefix) })
}
