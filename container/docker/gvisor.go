package docker

import (
	"context"
	"path"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/system"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// gVisor runs a kernel of its own for each container. The engine's cgroup holds
// that kernel too, and is out of the guest's sight.

// isGVisor goes by names. A wrong guess either way shows as a gap, since the
// guest finds out for itself where it runs.
func isGVisor(name string, runtimes map[string]system.RuntimeWithStatus) bool {
	runtime := runtimes[name]
	return strings.Contains(name+" "+path.Base(runtime.Path)+" "+runtime.Type, "runsc")
}

// limitPidsInside has gVisor's kernel count the processes. That kernel dies if
// the cgroup refuses it a thread, so the cgroup's limit becomes a backstop.
func limitPidsInside(host *container.HostConfig, pids int64) {
	const kernelThreads, threadsPerTask = 128, 4
	host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: "nproc", Soft: pids, Hard: pids})
	host.PidsLimit = new(kernelThreads + threadsPerTask*pids)
}

// Survey implements driver.Surveyor. Docker takes a limit that it cannot apply
// out of the container's settings.
func (c *conn) Survey(ctx context.Context, id string, _ *driver.Plan) (driver.Survey, error) {
	if !c.gVisor {
		return driver.Survey{}, nil
	}
	found, err := inspect(ctx, c.api.ContainerInspect, id)
	if err != nil || found.ContainerJSONBase == nil || found.HostConfig == nil {
		return driver.Survey{}, c.explain(err)
	}
	host := found.HostConfig
	return driver.Survey{CPUs: float64(host.NanoCPUs) / 1e9, Swap: host.Memory == 0 || host.MemorySwap != host.Memory}, nil
}

// diedOfMemory looks through the engine's recent events, which are all that is
// left of a container that it has removed.
func (c *conn) diedOfMemory(ctx context.Context, id string) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, failure := c.api.Events(ctx, events.ListOptions{Since: "1", Filters: filters.NewArgs(filters.Arg("container", id))})
	for {
		select {
		case m := <-messages:
			if m.Action == events.ActionOOM || m.Action == events.ActionDestroy {
				return m.Action == events.ActionOOM
			}
		case <-failure: //nolint:errcheck // then it is not known
			return false
		}
	}
}
