package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// maxSaid bounds what is read of a helper's errors.
const maxSaid = 1 << 10

// Dial implements driver.Driver. A failure to open the stream comes with its first read.
func (c *cluster) Dial(_ context.Context, id, _ string) (io.ReadWriteCloser, error) {
	s, err := c.exec(id, relayContainer, wire.GuestPath, wire.ModeConnect)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// HasHost implements driver.HostDetector.
func (c *cluster) HasHost(ctx context.Context, id string) (bool, error) {
	answer, err := c.probe(ctx, id, wire.ProbeHost)
	if err != nil && errors.Is(c.Check(ctx, id), driver.ErrStopped) {
		return false, nil
	}
	return err == nil && answer != "", c.explain(err)
}

// probe asks one of the questions of [wire.ModeProbe].
func (c *cluster) probe(ctx context.Context, name string, question ...string) (string, error) {
	s, err := c.exec(name, relayContainer, append([]string{wire.GuestPath, wire.ModeProbe}, question...)...)
	if err != nil {
		return "", err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, func() { s.Close() })()
	answer, err := io.ReadAll(io.LimitReader(s, accounts.MaxFile))
	return strings.TrimSpace(string(answer)), cmp.Or(ctx.Err(), err)
}

// stream is an exec's stdin and stdout. A read gives io.EOF only after an exit code of 0.
type stream struct {
	stdin  *io.PipeWriter
	stdout *io.PipeReader
	hangUp context.CancelFunc
}

// exec starts a program over a WebSocket, or over SPDY where that is refused.
func (c *client) exec(pod, container string, command ...string) (*stream, error) {
	url := c.pods(http.MethodPost).Name(pod).SubResource("exec").VersionedParams(&corev1.PodExecOptions{
		Container: container, Command: command, Stdin: true, Stdout: true, Stderr: true,
	}, c.params).URL()
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, url)
	if err := cmp.Or(webSocketErr, spdyErr); err != nil {
		return nil, c.explain(err)
	}
	executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return nil, c.explain(err)
	}

	in, stdin := io.Pipe()
	stdout, out := io.Pipe()
	ctx, hangUp := context.WithCancel(quiet(context.Background()))
	go func() { // it ends with the program, or with Close
		stderr := demux.NewCapture(maxSaid, demux.Head)
		err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: in, Stdout: out, Stderr: stderr})
		if err != nil && ctx.Err() == nil {
			if err = c.explain(err); len(stderr.Bytes()) > 0 {
				err = fmt.Errorf("%w, after %q", err, stderr.Bytes())
			}
		}
		out.CloseWithError(err)
		in.CloseWithError(cmp.Or(err, errors.New("the exec has ended")))
	}()
	return &stream{stdin, stdout, hangUp}, nil
}

func (s *stream) Read(p []byte) (int, error)  { return s.stdout.Read(p) }
func (s *stream) Write(p []byte) (int, error) { return s.stdin.Write(p) }
func (s *stream) closeWrite()                 { s.stdin.Close() }

func (s *stream) Close() error {
	s.hangUp()
	s.closeWrite()
	return s.stdout.Close()
}
