//go:build linux

package reset

import (
	"errors"
	"testing"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Record only reads, and without its Baseline nothing can kill or wipe. Those
// two are tested in containers, by package integration.
func TestNoBaselineIsGivenOutsideAContainer(t *testing.T) {
	if baseline, err := Record(&wire.Setup{}, nil, nil, 0); baseline != nil || !errors.Is(err, errNotAContainer) {
		t.Errorf("got %v, %v", baseline, err)
	}
}
