package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// remove removes a container that was given up for good. If the engine does not
// answer, it is noted for removeStranded: one that is paused or never started has
// no guest that could end it.
func (t *Template) remove(ctx context.Context, id string) error {
	limited, cancel := context.WithTimeout(ctx, driver.CleanupTimeout)
	defer cancel()
	err := t.driver.Remove(limited, id)
	if errors.Is(err, driver.ErrUnavailable) || err != nil && limited.Err() != nil {
		t.stranded.Store(id, nil)
	} else {
		t.stranded.Delete(id)
	}
	if err != nil {
		return fmt.Errorf("remove container %s: %w", id, err)
	}
	return nil
}

// removeStranded stops at the first failure. No container is created until it
// succeeds, so an outage cannot make the list grow without end.
func (t *Template) removeStranded(ctx context.Context) error {
	for id := range t.stranded.Range {
		if err := t.remove(ctx, id.(string)); err != nil {
			return err
		}
	}
	return nil
}

// create is the driver's Create, after what an outage left has been removed.
func (t *Template) create(ctx context.Context, plan *driver.Plan) (string, error) {
	if err := t.removeStranded(ctx); err != nil {
		return "", errors.Unwrap(err) // the caller needs the cause, not an old container's name
	}
	id, err := t.driver.Create(ctx, plan)
	if id != "" && errors.Is(err, driver.ErrUnavailable) {
		t.stranded.Store(id, nil)
	}
	return id, err
}
