package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// execDenied is a runtime's word that a security module did not let it start the guest.
var execDenied = regexp.MustCompile(`(?i)\bexec.*(operation not permitted|permission denied)`)

// Diagnose implements driver.Diagnoser. A container has no log and removes itself,
// and to listen to each would slow every start, so it starts another like it.
func (c *conn) Diagnose(ctx context.Context, plan *driver.Plan) string {
	said, _ := c.tryGuest(ctx, plan)
	switch {
	case said == "":
		return ""
	case execDenied.MatchString(said):
		return fmt.Sprintf("PID 1 was not let run: %q; AppArmor does this to no-new-privileges under Docker's snap: use Docker's own packages", said)
	default:
		return fmt.Sprintf("PID 1 ended with %q", said)
	}
}

// tryGuest starts a container whose guest exits as soon as it is ready.
func (c *conn) tryGuest(ctx context.Context, plan *driver.Plan) (string, error) {
	trial := *plan // with scratch space of its own, never a claim's
	trial.Claim, trial.Scratch = nil, slices.Clone(plan.Scratch)
	for i := range trial.Scratch {
		trial.Scratch[i].Volume, trial.Scratch[i].Seed = "", ""
	}
	config, host, err := c.config(&trial)
	if err != nil {
		return "", err
	}
	config.Entrypoint = []string{wire.GuestPath, wire.ModeTrial}
	return c.runGuest(ctx, config, host)
}

// runGuest runs a container to its end, and returns the start of its output.
func (c *conn) runGuest(ctx context.Context, config *container.Config, host *container.HostConfig) (string, error) {
	config.Labels = map[string]string{driver.LabelOwner: "probe"}
	host.Sysctls = nil // the engine may yet have to refuse them
	id, err := c.create(ctx, config, host)
	if err != nil {
		return "", err
	}
	defer c.discard(ctx, id)
	attached, err := c.api.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return "", c.explain(err)
	}
	defer attached.Close()
	ctx, cancel := context.WithTimeout(ctx, wire.StartTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, attached.Close)()
	if err := c.api.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
		return "", c.explain(err)
	}
	said := demux.NewCapture(1<<10, demux.Head)
	_, _ = io.Copy(said, demux.NewReader(attached.Reader, said)) // some engines end it with a reset
	return string(bytes.TrimSpace(said.Bytes())), c.explain(ctx.Err())
}
