//go:build linux

package reset

import (
	"errors"
	"fmt"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Baseline is the state of a container before its first job.
type Baseline struct {
	writable []*writableMount
	seeds    []*Seed
	self     *selfState
	net      *netState
	// unfit, if set, is why this container can never be verified.
	unfit error
}

// Record takes the baseline. It fails anywhere but in a container of warmpool's.
// tagResource is the one resource limit that the guest changes by itself.
func Record(setup *wire.Setup, seeds []*Seed, mounts []*mountinfo.Info, tagResource int) (*Baseline, error) {
	if err := guard(); err != nil {
		return nil, err
	}
	b := &Baseline{seeds: seeds}
	var mountsErr, selfErr, netErr error
	b.writable, mountsErr = recordMounts(setup, seeds, mounts)
	b.self, selfErr = recordSelf(tagResource)
	b.net, netErr = recordNet()
	b.unfit = errors.Join(mountsErr, selfErr, netErr)
	return b, nil
}

// Fit reports whether Restore can succeed at all.
func (b *Baseline) Fit() bool { return b.unfit == nil }

// Restore brings the baseline back, or says what it could not restore or verify.
//
// If endJobs reports that it has ended every process but a watched one, that one is
// spared. Otherwise all are killed, and waitChildless must return once the caller
// has no child left, alive or dead.
func (b *Baseline) Restore(endJobs func() bool, waitChildless func() error) error {
	if err := guard(); err != nil {
		return err
	}
	if b.unfit != nil {
		return b.unfit
	}
	if !endJobs() {
		// The kernel signals everyone in one step, so no fork can slip through.
		// `guest connect` has another uid, which spares it.
		if err := unix.Kill(-1, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("kill every process: %w", err)
		}
		if err := waitChildless(); err != nil {
			return err
		}
	}

	// From here on nothing else runs, so no check can be raced.
	if err := b.self.verify(); err != nil {
		return err
	}
	for _, w := range b.writable {
		if err := w.restore(); err != nil {
			return err
		}
	}
	for _, seed := range b.seeds {
		if err := seed.restore(); err != nil {
			return err
		}
	}
	if err := clearIPC(); err != nil {
		return err
	}
	return b.net.verify()
}
