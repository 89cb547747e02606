package docker

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Dial implements driver.Driver, with the one exec call that a container needs.
func (c *conn) Dial(ctx context.Context, id, user string) (io.ReadWriteCloser, error) {
	mode := wire.ModeSolo
	if user == "" {
		mode, user = wire.ModeConnect, fmt.Sprintf("%d:%[1]d", wire.ConnectUID)
	}
	exec, err := c.api.ContainerExecCreate(ctx, id, container.ExecOptions{
		Cmd: []string{wire.GuestPath, mode}, User: user,
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return nil, c.explain(err)
	}
	hijacked, err := c.attach(ctx, exec.ID)
	if err != nil {
		return nil, c.explain(err)
	}
	s := &stream{Conn: hijacked.Conn, stderr: demux.NewCapture(1<<10, demux.Head)}
	s.stdout = demux.NewReader(hijacked.Reader, s.stderr)
	return s, nil
}

// HasHost implements driver.HostDetector. The exec of a stream ends with it.
func (c *conn) HasHost(ctx context.Context, id string) (bool, error) {
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	if errdefs.IsNotFound(err) {
		return false, nil
	} else if err != nil || found.ContainerJSONBase == nil || found.State == nil || !found.State.Running && !found.State.Paused {
		return false, c.explain(err)
	}
	for _, execID := range found.ExecIDs {
		var exec struct {
			Running       bool
			ProcessConfig struct {
				Entrypoint string
				Arguments  []string
			}
		}
		if err := c.request(ctx, http.MethodGet, "/exec/"+execID+"/json", nil, &exec); err != nil && !errdefs.IsNotFound(err) {
			return false, c.explain(err)
		}
		if p := exec.ProcessConfig; exec.Running && p.Entrypoint == wire.GuestPath && slices.Contains(p.Arguments, wire.ModeConnect) {
			return true, nil
		}
	}
	return false, nil
}

// attach returns when ctx ends, which the client's own handshake does not.
func (c *conn) attach(ctx context.Context, execID string) (types.HijackedResponse, error) {
	type outcome struct {
		hijacked types.HijackedResponse
		err      error
	}
	done := make(chan outcome)
	go func() {
		hijacked, err := c.api.ContainerExecAttach(ctx, execID, container.ExecAttachOptions{})
		select {
		case done <- outcome{hijacked, err}:
		case <-ctx.Done():
			if err == nil {
				hijacked.Close()
			}
		}
	}()
	select {
	case o := <-done:
		return o.hijacked, o.err
	case <-ctx.Done():
		return types.HijackedResponse{}, ctx.Err()
	}
}

// stream is an exec's stdin and stdout.
type stream struct {
	net.Conn
	stdout *demux.Reader
	stderr *demux.Capture
}

// Read adds the guest's stderr, if it wrote any, to the error that ends the stream.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.stdout.Read(p)
	if err != nil {
		if said := s.stderr.Bytes(); len(said) > 0 {
			err = fmt.Errorf("%s, after %q", err.Error(), said)
		}
	}
	return n, err
}
