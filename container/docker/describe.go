package docker

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/system"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// describe learns what kind of engine this is.
func (c *conn) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, wire.StartTimeout) // the question makes an engine run several programs
	defer cancel()
	var info struct {
		system.Info
		BuildahVersion string // only Podman's answer has it, and Docker's client would drop it
	}
	if err := c.request(ctx, http.MethodGet, "/info", nil, &info); err != nil {
		return fmt.Errorf("describe the engine: %w", c.explain(err))
	}
	if info.OSType != "linux" {
		return fmt.Errorf("the engine at %s runs %s containers: switch it to Linux ones", c.info.Endpoint, info.OSType)
	}
	c.info.Version, c.info.CPUs, c.info.Memory = info.ServerVersion, info.NCPU, info.MemTotal
	c.containerdStore = slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
	c.gVisor = isGVisor(cmp.Or(c.runtime, info.DefaultRuntime), info.Runtimes)
	if c.podman = info.BuildahVersion != ""; c.podman {
		// Podman looks for its detach keys in an exec's stdin, with or without a terminal.
		c.info.Name, c.info.EscapeInput = "podman", true
		if c.runtime != "" && c.runtime != info.DefaultRuntime && c.runtime != path.Base(info.DefaultRuntime) {
			return fmt.Errorf("cannot use the runtime %q: Podman's API always takes the service's own, which is %s: "+
				"set `runtime` in containers.conf, or start a service with `podman --runtime NAME system service`", c.runtime, info.DefaultRuntime)
		}
	}
	if socket, ok := strings.CutPrefix(c.info.Endpoint, "unix://"); ok {
		c.info.Private = append(c.info.Private, socket)
	}
	if info.DockerRootDir != "" {
		c.info.Private = append(c.info.Private, info.DockerRootDir)
	}
	c.readSecurityOptions(info.SecurityOptions)
	return nil
}

func (c *conn) readSecurityOptions(options []string) {
	has := func(option string) bool { return slices.Contains(options, "name="+option) }
	c.unconfined = has("seccomp,profile=unconfined")
	switch {
	case has("rootless") && c.podman:
		c.info.IDs = driver.IDsChoosable
	case has("userns"):
		c.info.IDs = driver.IDsRemapped
	case has("rootless"):
		c.info.IDs = driver.IDsRootless
	}
	if c.info.SELinux = has("selinux"); c.info.SELinux {
		const categories = 1024
		pair := rand.Perm(categories)[:2]
		c.selinuxLevel = fmt.Sprintf("s0:c%d,c%d", slices.Min(pair), slices.Max(pair))
	}
}
