package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"
)

var errBadTarget = errors.New("this is warmpool's proxy: it takes CONNECT HOST:PORT, or a request with a whole URL")

// ServeProxy answers a job's connection as an HTTP proxy, until either side or
// ctx ends it. No connection that it makes outlasts it.
func (g *Gate) ServeProxy(ctx context.Context, job *Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, job.Abort)

	transport := &http.Transport{
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			conn, err := g.dial(ctx, address)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
		DisableCompression:  true,
		MaxIdleConns:        2,
		TLSHandshakeTimeout: dialTimeout,
	}
	silent := log.New(io.Discard, "", 0)
	relay := &httputil.ReverseProxy{
		Rewrite:      asSent,
		Transport:    transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
		ErrorLog:     silent, FlushInterval: -1,
	}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodConnect:
				g.tunnel(ctx, w, r.URL.Host, job)
			case r.URL.IsAbs():
				relay.ServeHTTP(w, r.WithContext(job.peer.open)) // not ended by a half-close
			default:
				fail(w, errBadTarget)
			}
		}),
		MaxHeaderBytes: 64 << 10,
		IdleTimeout:    time.Minute, // a container has only so many connections
		ErrorLog:       silent,
	}
	_ = server.Serve(&once{conn: job}) // it ends when job is closed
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
	far, err := g.dial(ctx, address)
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
	if !slices.Contains(g.Ports, int(port)) { // the guest is not trusted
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
