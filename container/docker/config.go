package docker

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// labelUser has the UID:GID of a container whose user is given by name.
const labelUser = driver.LabelPrefix + "user"

// config translates a plan.
func (c *conn) config(plan *driver.Plan) (*container.Config, *container.HostConfig, error) {
	config := &container.Config{
		Image:       plan.Image.ID,
		Entrypoint:  []string{wire.GuestPath, wire.ModeInit, wire.Linger.String(), c.firstLinger().String()},
		Hostname:    cmp.Or(plan.Hostname, strings.ToLower(rand.Text()[:12])),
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
			sysctlSharedMemory: "1", // it goes with its last user, so it cannot crowd out the guest
			sysctlTimeWait:     "0", // no port is left in that state for the next job to trip over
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
		// Podman would fill in a name with no value from its own environment. A commit has left the HOSTNAME.
		config.Env = slices.DeleteFunc(slices.Clone(plan.Image.Env), func(entry string) bool {
			return !strings.Contains(entry, "=") || strings.HasPrefix(entry, "HOSTNAME=")
		})
	}
	if len(plan.Groups) > 0 { // groups that were added by number would go to other users' commands too
		config.Labels = map[string]string{labelUser: config.User}
		maps.Copy(config.Labels, plan.Labels)
		config.User = plan.Login
	}
	if plan.ForCommit {
		config.WorkingDir, config.Healthcheck, config.StopSignal = "", nil, ""
	}
	for name, hard := range plan.Ulimits {
		host.Ulimits = append(host.Ulimits, &container.Ulimit{Name: name, Soft: hard, Hard: hard})
	}
	for _, name := range slices.Sorted(maps.Keys(plan.Hosts)) {
		host.ExtraHosts = append(host.ExtraHosts, name+":"+plan.Hosts[name])
	}
	if len(plan.Seeds()) > 0 {
		host.Mounts = append(host.Mounts, c.seedMount(true))
	}
	if plan.Pids > 0 && c.gVisor {
		limitPidsInside(host, int64(plan.Pids))
	} else if plan.Pids > 0 {
		host.PidsLimit = new(int64(plan.Pids))
	}
	if !plan.Network {
		host.NetworkMode, host.ExtraHosts = "none", append(host.ExtraHosts, config.Hostname+":127.0.0.1")
	}
	for _, area := range plan.Scratch {
		if area.Volume != "" {
			host.Mounts = append(host.Mounts, claimedMount(area.Volume, area.Path))
		} else if area.Disk {
			// Anonymous, so that it goes with the container even if the host dies.
			host.Mounts = append(host.Mounts, mount.Mount{
				Type: mount.TypeVolume, Target: area.Path,
				VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: plan.Labels},
			})
		} else {
			host.Tmpfs[area.Path] = c.tmpfsOptions(area, plan)
		}
	}
	for _, dir := range plan.Covered { // the user's, since a runtime may give it the mode of the image's folder
		host.Tmpfs[dir] = strings.Replace(c.tmpfsOptions(driver.Scratch{Mode: 0o755, Size: 1 << 16, Files: 1 << 10}, plan), "rw", "ro", 1)
	}
	if plan.Claim != nil {
		config.Labels = claimLabels(*plan.Claim)
		maps.Copy(config.Labels, plan.Labels)
		host.AutoRemove = !c.podman // Podman's would take the volumes, if their anchor is missing
	}
	if c.unconfined {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=builtin")
	}
	host.UsernsMode = usernsMode(plan)
	c.dropRefused(host)
	return config, host, c.addMounts(host, plan.Mounts)
}

// firstLinger gives the host longer to reach a new guest on an engine that has
// shown itself to be slow. It also bounds the life of one whose host has died.
func (c *conn) firstLinger() time.Duration {
	return min(max(5*time.Duration(c.slowestStart.Load()), wire.FirstLinger), wire.StartTimeout)
}

func (c *conn) addMounts(host *container.HostConfig, mounts []driver.Mount) error {
	for _, m := range mounts {
		if m.Relabel == "" || !c.info.SELinux {
			host.Mounts = append(host.Mounts, mount.Mount{
				Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: !m.Writable,
				// Mounts below the source were not judged, and would stay writable.
				BindOptions: &mount.BindOptions{NonRecursive: true},
			})
			continue
		}
		// Only the older syntax relabels. It is recursive, so the guest looks for mounts below.
		if strings.Contains(m.Source+m.Target, ":") {
			return fmt.Errorf("cannot relabel %q for %q, since the engine takes a colon for a separator: choose paths without one", m.Source, m.Target)
		}
		access := "ro"
		if m.Writable {
			access = "rw"
		}
		host.Binds = append(host.Binds, m.Source+":"+m.Target+":"+access+","+m.Relabel)
	}
	if slices.ContainsFunc(mounts, func(m driver.Mount) bool { return m.Relabel == "Z" }) && c.info.SELinux {
		// With a level each, a new container would take the files from the others.
		host.SecurityOpt = append(host.SecurityOpt, "label=level:"+c.selinuxLevel)
	}
	return nil
}

func (c *conn) tmpfsOptions(area driver.Scratch, plan *driver.Plan) string {
	options := []string{"rw", "exec", "nosuid", "nodev", fmt.Sprintf("mode=%o", area.Mode), fmt.Sprintf("size=%d", area.Size)}
	if c.podman { // it refuses uid= and nr_inodes=
		return strings.Join(append(options, "U", "notmpcopyup"), ",")
	}
	return strings.Join(append(options, fmt.Sprintf("uid=%d,gid=%d,nr_inodes=%d", plan.UID, plan.GID, area.Files)), ",")
}

func usernsMode(plan *driver.Plan) container.UsernsMode {
	if !plan.KeepID {
		return ""
	}
	return container.UsernsMode(fmt.Sprintf("keep-id:uid=%d,gid=%d", plan.UID, plan.GID))
}
