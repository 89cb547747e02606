package container

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/warmpool/warmpool/internal/driver"
	"github.com/warmpool/warmpool/internal/wire"
	"github.com/warmpool/warmpool/security"
)

// Boundary returns what was measured when the container started.
func (c *Container) Boundary() security.Boundary { return c.boundary }

// Gaps returns the parts of the boundary that are missing, and that
// [Spec.AllowMissing] waived. With no container, nothing was promised.
func (c *Container) Gaps() []security.Gap {
	if !c.boundary.Isolated {
		return nil
	}
	gaps := c.boundary.Gaps(c.template.want)
	for i, gap := range gaps {
		gaps[i].Remedy = cmp.Or(c.remedies[gap.Name], gap.Remedy)
	}
	return gaps
}

// verify returns an error for the gaps that are not waived.
func (c *Container) verify() error {
	waived := c.template.info.Spec.AllowMissing
	if gaps := slices.DeleteFunc(c.Gaps(), func(g security.Gap) bool { return slices.Contains(waived, g.Name) }); len(gaps) > 0 {
		return &security.BoundaryError{Gaps: gaps}
	}
	return nil
}

// measure sets the boundary from the guest's report, and from what the engine
// can add about plan.
func (c *Container) measure(ctx context.Context, r *wire.Report, plan driver.Plan) error {
	c.boundary = security.Boundary{
		Isolated: c.template.want.Isolated, UID: r.UID, GID: r.GID,
		Capabilities: security.CapabilityNames(r.Capabilities), NoNewPrivileges: r.NoNewPrivileges, Seccomp: r.Seccomp,
		ReadOnlyRoot: r.ReadOnlyRoot, Network: r.Network,
		Memory: r.Memory, Swap: r.Swap, CPUs: r.CPUs,
	}
	if r.Pids > 0 {
		c.boundary.Pids = max(r.Pids-wire.GuestPids, 1)
	}
	surveyor, ok := c.template.driver.(driver.Surveyor)
	if !ok {
		return nil
	}
	survey, err := surveyor.Survey(ctx, c.id, &plan)
	if err != nil {
		return fmt.Errorf("measure the boundary: %w", err)
	}
	c.boundary.Network = r.Network && !survey.NoNetwork
	c.boundary.Pids = cmp.Or(survey.Pids, c.boundary.Pids)
	c.remedies = survey.Remedies
	return nil
}
