package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/warmpool/warmpool/internal/capability"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

// Boundary returns what was measured when the container started.
func (c *Container) Boundary() security.Boundary { return c.boundary }

// Gaps returns the parts of the boundary that are missing, and that
// [Blueprint.AllowMissing] waived. With no container, nothing was promised.
func (c *Container) Gaps() []security.Gap {
	if !c.boundary.Isolated {
		return nil
	}
	return c.withRemedies(c.boundary.Gaps(c.blueprint.Want))
}

// verify returns an error for the gaps that are not waived.
func (c *Container) verify() error {
	if !c.boundary.Isolated {
		return nil
	}
	err := c.boundary.Verify(c.blueprint.Want, c.blueprint.AllowMissing)
	if weak, ok := errors.AsType[*security.BoundaryError](err); ok {
		weak.Gaps = c.withRemedies(weak.Gaps)
	}
	return err
}

func (c *Container) withRemedies(gaps []security.Gap) []security.Gap {
	for i, gap := range gaps {
		if c.boundary.GVisor && slices.Contains([]string{"memory", "cpus", "pids"}, gap.Name) {
			gap.Remedy = `register gVisor with Docker under a name that has "runsc" in it, and without --ignore-cgroups`
		}
		gaps[i].Remedy = cmp.Or(c.remedies[gap.Name], gap.Remedy)
	}
	return gaps
}

// boundary reads the guest's report.
func (b *Blueprint) boundary(r *wire.Report) security.Boundary {
	got := security.Boundary{
		Isolated: b.Want.Isolated, GVisor: r.GVisor, UID: r.UID, GID: r.GID,
		Capabilities: capability.Names(r.Capabilities), NoNewPrivileges: r.NoNewPrivileges, Seccomp: r.Seccomp,
		ReadOnlyRoot: r.ReadOnlyRoot, Network: r.Network,
		Memory: r.Memory, Swap: r.Swap, CPUs: r.CPUs, CanKill: !r.CannotKill,
	}
	if r.Pids > 0 {
		got.Pids = max(r.Pids-wire.GuestPids, 1)
	}
	return got
}

// measure sets a new container's boundary.
func (c *Container) measure(ctx context.Context, r *wire.Report, sources []fs.FileInfo) (err error) {
	c.boundary = c.blueprint.boundary(r)
	if c.boundary.ForeignMounts, err = checkMounts(&c.blueprint.Plan, c.template.driver.Info(), r.Mounts, sources); err != nil {
		return err
	}
	return c.survey(ctx)
}

// survey adds to the boundary what only the engine can tell.
func (c *Container) survey(ctx context.Context) error {
	surveyor, ok := c.template.driver.(driver.Surveyor)
	if !ok {
		return nil
	}
	survey, err := surveyor.Survey(ctx, c.id, &c.blueprint.Plan)
	if err != nil {
		return fmt.Errorf("measure the boundary: %w", err)
	}
	c.boundary.Network = c.boundary.Network && !survey.NoNetwork
	c.boundary.Pids = cmp.Or(survey.Pids, c.boundary.Pids)
	c.boundary.CPUs = cmp.Or(survey.CPUs, c.boundary.CPUs)
	c.boundary.Swap = c.boundary.Swap || survey.Swap
	c.remedies = survey.Remedies
	return nil
}
