package capacity

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallTimeoutRunsOnlyWhileTheQueueStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, each = 20, 20 * time.Second
		q, begun := New(1, nil), time.Now()
		ctx := WithStallTimeout(t.Context(), 0)
		errs := make(chan error)
		for i := range callers + 1 {
			go func() {
				slot, err := q.Reserve(ctx, timeout)
				if err == nil && i < callers-1 { // the next one keeps its slot
					time.Sleep(each)
					slot.Release()
				}
				errs <- err
			}()
			synctest.Wait()
		}
		for range callers {
			if err := <-errs; err != nil {
				t.Fatalf("after %v: %v", time.Since(begun), err)
			}
		}
		if err, want := <-errs, (callers-1)*each+timeout; !errors.Is(err, ErrTimeout) || time.Since(begun) != want {
			t.Errorf("got %v after %v, want a timeout after %v", err, time.Since(begun), want)
		}
	})
}
