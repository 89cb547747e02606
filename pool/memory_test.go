package pool

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool/pooltest"
)

var errBadImage = errors.New("this image does not start")

// memoryEngine has the programs "image", which prints that, and "hang". The image "bad" does not start.
func memoryEngine() *pooltest.Engine {
	e := &pooltest.Engine{OnStart: func(_ context.Context, image string) error {
		if image == "bad" {
			return errBadImage
		}
		return nil
	}}
	e.Handle("hang", pooltest.Hang)
	e.Handle("image", func(_ context.Context, cmd *pooltest.Command) pooltest.Exit {
		_, _ = io.WriteString(cmd.Stdout, cmd.Image)
		return 0
	})
	return e
}

func onImage(e *pooltest.Engine, image string, config Config) Config {
	config.Engine, config.Spec.Image = e, image
	return config
}

// open returns a pool that is closed with the test, and must then leave nothing.
func open(t *testing.T, config Config) *Pool {
	t.Helper()
	p, err := New(t.Context(), config)
	must(t, err)
	closeWithTest(t, p, config.Engine.(*pooltest.Engine))
	return p
}

func closeWithTest(t *testing.T, c io.Closer, e *pooltest.Engine) {
	t.Cleanup(func() {
		if err := c.Close(); err != nil || len(e.Containers()) > 0 {
			t.Errorf("closing gave %v, and left %v", err, e.Containers())
		}
	})
}

func take(t *testing.T, p *Pool) *Lease {
	t.Helper()
	lease, err := p.Acquire(t.Context())
	must(t, err)
	return lease
}

func wantImage(t *testing.T, run func(context.Context, container.Cmd) (container.Result, error), want string) {
	t.Helper()
	if res, err := run(t.Context(), container.Command("image")); err != nil || string(res.Stdout) != want {
		t.Errorf("ran in %q, %v; want %s", res.Stdout, err, want)
	}
}

func wantClass(t *testing.T, err, class error) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Errorf("got %v, want %v", err, class)
	}
}
