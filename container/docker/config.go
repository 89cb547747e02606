package docker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/driver"
	"github.com/warmpool/warmpool/internal/wire"
)

// config translates a plan.
func (c *conn) config(plan *driver.Plan) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Image:       plan.Image.ID,
		Entrypoint:  []string{wire.GuestPath, wire.ModeInit},
		User:        fmt.Sprintf("%d:%d", plan.UID, plan.GID),
		WorkingDir:  "/", // on scratch space, it would reset that folder's mode
		Labels:      plan.Labels,
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		StopSignal:  "SIGKILL", // the guest heeds no other, and an engine that stops would wait
	}
	host := &container.HostConfig{
		AutoRemove:     true,
		Init:           new(false),
		Runtime:        c.runtime,
		CapDrop:        []string{"ALL"},
		CapAdd:         plan.CapAdd,
		SecurityOpt:    []string{"no-new-privileges"},
		ReadonlyRootfs: !plan.WritableRoot,
		IpcMode:        container.IPCModePrivate,
		LogConfig:      container.LogConfig{Type: "none"},
		Sysctls: map[string]string{
			// Shared memory goes with its last user, so it cannot crowd out the guest.
			"kernel.shm_rmid_forced": "1",
			// No port is left in TIME_WAIT for the next job to trip over.
			"net.ipv4.tcp_max_tw_buckets": "0",
		},
		Resources: container.Resources{
			Memory:     plan.Memory,
			MemorySwap: plan.Memory,
			NanoCPUs:   int64(plan.CPUs * 1e9),
			CPUShares:  plan.CPUShares,
			PidsLimit:  new(int64(-1)),
		},
		Tmpfs:  map[string]string{},
		Mounts: []mount.Mount{c.guestMount(true)},
	}
	if c.podman {
		// Podman would fill in a name with no value from its own environment.
		config.Env = slices.DeleteFunc(slices.Clone(plan.Image.Env), func(entry string) bool { return !strings.Contains(entry, "=") })
	}
	if plan.Pids > 0 {
		host.PidsLimit = new(int64(plan.Pids))
	}
	if !plan.Network {
		host.NetworkMode = "none"
	}
	for _, area := range plan.Scratch {
		if area.Disk {
			// Anonymous, so that it goes with the container even if the host dies.
			host.Mounts = append(host.Mounts, mount.Mount{
				Type: mount.TypeVolume, Target: area.Path,
				VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: plan.Labels},
			})
		} else {
			host.Tmpfs[area.Path] = c.tmpfsOptions(area, plan)
		}
	}
	for _, m := range plan.Mounts {
		host.Mounts = append(host.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable,
			// Mounts below the source were not judged, and would stay writable.
			BindOptions: &mount.BindOptions{NonRecursive: true},
		})
	}
	return config, host
}

func (c *conn) tmpfsOptions(area driver.Scratch, plan *driver.Plan) string {
	options := []string{"rw", "exec", "nosuid", "nodev", fmt.Sprintf("mode=%o", area.Mode), fmt.Sprintf("size=%d", area.Size)}
	if c.podman { // it refuses uid= and nr_inodes=
		return strings.Join(append(options, "U", "notmpcopyup"), ",")
	}
	return strings.Join(append(options, fmt.Sprintf("uid=%d,gid=%d,nr_inodes=%d", plan.UID, plan.GID, area.Files)), ",")
}
