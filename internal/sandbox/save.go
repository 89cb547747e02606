package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/layer"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Save passes to add, one after the other, the layers that bring a save up to date. Add
// must read each to its end. They show the workdir and HOME at one moment, less mounts,
// sockets and FIFOs, or else the error is [wire.ErrRestless]. Commands may go on meanwhile.
func (c *Container) Save(ctx context.Context, req wire.Save, add func(layer.Source) error) (saved wire.Saved, err error) {
	if c.version < wire.LayersSince {
		return wire.Saved{Whole: true}, c.saveTar(ctx, add)
	}
	err = archive.Pipe(func(w io.Writer) error {
		reply, err := c.moveFiles(ctx, &wire.Request{Op: wire.OpSaveLayers, Save: &req}, wire.IO{Stdout: w})
		if err != nil {
			return err
		} else if reply.Saved == nil {
			return c.Violation(ErrLost, "the guest did not describe its save")
		}
		saved = *reply.Saved
		return nil
	}, func(r io.Reader) error {
		in := layer.Buffer(r)
		for layers := 0; ; layers++ {
			if _, err := in.Peek(1); err != nil {
				return nil //nolint:nilerr // any error but the end is the call's
			} else if layers == wire.MaxPasses {
				return c.Violation(ErrLost, "the guest sent too many layers")
			} else if err := add(layer.NewReader(in)); err != nil {
				return err
			}
		}
	})
	return saved, err
}

// saveTar is for a guest that cannot hold its writers still, so the files must not change.
func (c *Container) saveTar(ctx context.Context, add func(layer.Source) error) error {
	busy, err := c.Busy(ctx)
	if err != nil {
		return err
	}
	before, err := c.Ask(ctx, &wire.Request{Op: wire.OpFingerprint}, wire.IO{})
	if err != nil {
		return err
	}
	err = archive.Pipe(func(w io.Writer) error {
		_, err := c.moveFiles(ctx, &wire.Request{Op: wire.OpSaveTar}, wire.IO{Stdout: w})
		return err
	}, func(r io.Reader) error {
		if err := add(layer.FromTar(r, time.Now())); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, io.LimitReader(r, wire.ChunkSize)) // until the call has ended
		return err
	})
	if err != nil || !busy { // reading a locked file moves its change time
		return err
	}
	after, err := c.Ask(ctx, &wire.Request{Op: wire.OpFingerprint}, wire.IO{})
	if err == nil && after.Fingerprint != before.Fingerprint {
		return wire.ErrRestless
	}
	return err
}

// Restore replaces the workdir and HOME by a whole layer, which later saves can build
// on as id. It never writes into a mount.
func (c *Container) Restore(ctx context.Context, id string, files layer.Source) error {
	err := archive.Pipe(func(w io.Writer) error {
		_, err := layer.Copy(w, files)
		return err
	}, func(r io.Reader) error {
		_, err := c.moveFiles(ctx, &wire.Request{Op: wire.OpRestore, Save: &wire.Save{ID: id}}, wire.IO{In: r})
		return err
	})
	if !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	if slices.ContainsFunc(c.blueprint.Plan.Scratch, func(s driver.Scratch) bool { return s.Disk }) {
		return fmt.Errorf("the saved files do not fit on the engine's disk: %w", err)
	}
	return fmt.Errorf("the saved files do not fit in memory; raise --memory and any --workdir-size, or use --storage disk: %w", err)
}

func (c *Container) moveFiles(ctx context.Context, req *wire.Request, ends wire.IO) (*wire.Reply, error) {
	reply, err := c.Ask(ctx, req, ends)
	if guestErr, ok := errors.AsType[*wire.Error](err); ok && guestErr.Path != "" {
		err = fmt.Errorf("%s: %w", guestErr.Path, err)
	}
	return reply, err
}
