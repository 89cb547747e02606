package sandbox

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// slowEngine takes so long to fail, in Create or else in Dial.
type slowEngine struct {
	driver.Driver
	delay    time.Duration
	inCreate bool
}

func (slowEngine) Info() driver.Info                    { return driver.Info{} }
func (slowEngine) Check(context.Context, string) error  { return driver.ErrStopped }
func (slowEngine) Remove(context.Context, string) error { return nil }

func (e slowEngine) Create(ctx context.Context, _ *driver.Plan) (_ string, err error) {
	if e.inCreate {
		_, err = e.Dial(ctx, "", "")
	}
	return "id", err
}

func (e slowEngine) Dial(ctx context.Context, _, _ string) (io.ReadWriteCloser, error) {
	select {
	case <-time.After(e.delay):
		return nil, errors.New("no such container")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func TestAStartThatTheEngineWasTooSlowForIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]bool{time.Second: false, 40 * time.Second: true, time.Hour: true} {
			for _, inCreate := range []bool{false, true} {
				_, err := NewTemplate(slowEngine{delay: delay, inCreate: inCreate}, new(Blueprint), zerolog.Nop()).Start(t.Context())
				if err == nil || errors.Is(err, driver.ErrUnavailable) != want {
					t.Errorf("after %v, in Create %v: got %v", delay, inCreate, err)
				}
			}
		}
	})
}
