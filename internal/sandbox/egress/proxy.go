package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"
)

const maxHeader = 64 << 10

var silent = log.New(io.Discard, "", 0)

var errBadTarget = errors.New("this is warmpool's proxy: it takes CONNECT HOST:PORT, or a request with a whole URL")

// ServeProxy answers a job's connection as an HTTP proxy, until either side or
// ctx ends it. No connection that it makes outlasts it.
func (g *Gate) ServeProxy(ctx context.Context, job *Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, job.Abort)
	g = g.current()

	closeWithJob := func(conn net.Conn, err error) (net.Conn, error) {
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	// Two transports, so that only ours dials the host's proxy unchecked.
	direct := newRelay(asSent, nil, func(address string) (net.Conn, error) { return closeWithJob(g.dial(ctx, address, nil)) })
	proxied := newRelay(func(r *httputil.ProxyRequest) {
		if asSent(r); r.Out.URL.Scheme == "http" && r.Out.URL.Opaque != "" { // a proxy wants the whole URL
			r.Out.URL.Opaque = "//" + r.Out.URL.Host + r.Out.URL.Opaque
		}
	}, g.Via, func(address string) (net.Conn, error) {
		conn, err := closeWithJob((&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address))
		if err != nil {
			err = g.proxyFailed(err)
		}
		return conn, err
	})
	serve(job, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			g.tunnel(ctx, w, r.URL.Host, job)
		case !r.URL.IsAbs():
			fail(w, errBadTarget)
		case g.Via.forURL(r.URL) == nil:
			direct.ServeHTTP(w, r.WithContext(job.peer.open)) // not ended by a half-close
		default:
			if err := g.admitURL(ctx, r.URL); err != nil {
				fail(w, err)
				return
			}
			proxied.ServeHTTP(w, r.WithContext(job.peer.open))
		}
	})
}

func newRelay(rewrite func(*httputil.ProxyRequest), via *HostProxy, dial func(address string) (net.Conn, error)) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: rewrite,
		Transport: &http.Transport{
			Proxy:              via.forRequest,
			DialContext:        func(_ context.Context, _, address string) (net.Conn, error) { return dial(address) },
			DisableCompression: true, MaxIdleConns: 2, TLSHandshakeTimeout: dialTimeout,
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
		ErrorLog:     silent, FlushInterval: -1,
	}
}

// admitURL is for a request that the host's proxy is to make.
func (g *Gate) admitURL(ctx context.Context, to *url.URL) error {
	usualPort := map[string]string{"http": "80", "https": "443"}[to.Scheme]
	host, port, err := splitTarget(net.JoinHostPort(to.Hostname(), cmp.Or(to.Port(), usualPort)))
	if err == nil {
		_, err = g.current().admit(ctx, host, port, true)
	}
	return err
}

// serve answers the requests of one connection, until that is closed.
func serve(job *Conn, handle http.HandlerFunc) {
	server := &http.Server{
		Handler: handle, MaxHeaderBytes: maxHeader, ErrorLog: silent,
		IdleTimeout: time.Minute, // a container has only so many connections
	}
	_ = server.Serve(&once{conn: job})
}

// asSent undoes what a reverse proxy does to protect the server behind it.
func asSent(r *httputil.ProxyRequest) {
	target, _, _ := strings.Cut(r.In.RequestURI, "?")
	if parts := strings.SplitN(target, "/", 4); len(parts) == 4 && !strings.HasPrefix(parts[3], "/") {
		r.Out.URL.Opaque = "/" + parts[3]
	}
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

func (g *Gate) tunnel(ctx context.Context, w http.ResponseWriter, address string, job *Conn) {
	far, err := g.dial(ctx, address, g.Via.forURL(&url.URL{Scheme: "https", Host: address}))
	if err != nil {
		fail(w, err)
		return
	}
	defer far.Close()
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer job.Close()
	if _, err := io.WriteString(job, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		splice(ctx, job, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), job), far)
	}
}

// fail writes its own status line, since that is all that most tools show of a
// proxy's answer.
func fail(w http.ResponseWriter, err error) {
	status := "502 Bad Gateway"
	if r, ok := errors.AsType[*refusal](err); ok {
		status, err = "403 "+r.Error(), r
	} else if errors.Is(err, errBadTarget) {
		status = "400 Bad Request"
	}
	conn, _, hijackErr := http.NewResponseController(w).Hijack()
	if hijackErr != nil {
		return
	}
	defer conn.Close()
	body := strings.TrimSpace(err.Error()) + "\n"
	fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, len(body), body)
}

// ServePort joins a job's connection to that port of the host's loopback.
func (g *Gate) ServePort(ctx context.Context, job *Conn, port uint16) {
	defer job.Close()
	if !slices.Contains(g.current().Ports, int(port)) { // the guest is not trusted
		g.Logger.Warn().Uint16("port", port).Str("cause", "it is not a --host-port").Msg("connection refused")
		return
	}
	far, err := g.dialLoopback(ctx, port)
	if err != nil {
		if job.Abort(); ctx.Err() == nil {
			g.Logger.Warn().Uint16("port", port).Err(err).Msg("a host port does not answer")
		}
		return
	}
	splice(ctx, job, job, far)
}

// splice copies both ways, and passes on each end as an end and a break as a
// break. It closes far.
func splice(ctx context.Context, job *Conn, fromJob io.Reader, far net.Conn) {
	abort := func() {
		if tcp, ok := far.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		job.Abort()
		far.Close()
	}
	defer context.AfterFunc(ctx, abort)()
	pass := func(to net.Conn, from io.Reader) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			abort()
		}
	}
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		pass(job, far)
	}()
	pass(far, fromJob)
	select {
	case <-answered:
	case <-job.peer.open.Done(): // no one is left to read an answer
	}
	far.Close()
	<-answered
}

// once is a listener with one connection.
type once struct {
	conn  *Conn
	taken bool
}

func (l *once) Accept() (net.Conn, error) {
	if l.taken {
		<-l.conn.open.Done()
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *once) Close() error   { return nil }
func (l *once) Addr() net.Addr { return l.conn.LocalAddr() }
