package container

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/warmpool/warmpool/internal/capability"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/security"
)

const (
	minMemory = 32 << 20 // the guest's share, and a little for a job
	minCPUs   = 0.01     // the kernel's smallest quota
)

// normalized returns a copy of s that shares nothing with it, has its defaults
// filled in, and has passed the policy. It calls no engine.
func (s Spec) normalized(policy security.Policy) (Spec, error) {
	if s.Dockerfile == "" {
		s.Image = cmp.Or(s.Image, DefaultImage)
	}
	s.Pull = cmp.Or(s.Pull, PullMissing)
	s.Memory = cmp.Or(s.Memory, DefaultMemory)
	s.CPUs = cmp.Or(s.CPUs, DefaultCPUs)
	s.PidsLimit = cmp.Or(s.PidsLimit, DefaultPidsLimit)
	s.Network = cmp.Or(s.Network, NetworkNone)
	s.Storage = cmp.Or(s.Storage, StorageMemory)
	s.Env, s.Labels, s.Hosts, s.BuildArgs = maps.Clone(s.Env), maps.Clone(s.Labels), maps.Clone(s.Hosts), maps.Clone(s.BuildArgs)
	s.Setup, s.Ulimits, s.Upstreams = slices.Clone(s.Setup), slices.Clone(s.Ulimits), cloneUpstreams(s.Upstreams)
	s.Mounts, s.CapAdd, s.AllowMissing = slices.Clone(s.Mounts), slices.Clone(s.CapAdd), slices.Clone(s.AllowMissing)
	s.AllowHosts, s.HostPorts, s.Scratch = slices.Clone(s.AllowHosts), slices.Clone(s.HostPorts), slices.Clone(s.Scratch)

	for _, dir := range []*string{&s.Workdir, &s.Home} {
		if *dir != "" { // else the image decides
			*dir = path.Clean(*dir)
		}
	}

	_, preloadErr := s.preloadImports()
	_, ulimitErr := planUlimits(s.Ulimits)
	err := cmp.Or(
		preloadErr,
		ulimitErr,
		policy.Validate(),
		s.checkImage(policy),
		s.checkHosts(),
		s.grantPrivileges(),
		oneOf("pull", s.Pull, PullMissing, PullAlways, PullNever),
		oneOf("network", s.Network, NetworkNone, NetworkFull),
		oneOf("storage", s.Storage, StorageMemory, StorageDisk),
		s.checkLimits(),
		s.checkNetwork(),
		checkUser(s.User),
		checkTarget("workdir", cmp.Or(s.Workdir, DefaultWorkdir)),
		checkHome(cmp.Or(s.Home, DefaultHome)),
		checkLabels(s.Labels),
		security.CheckEnv(s.Env),
		checkWaivers(s.AllowMissing),
		resolveMounts(s.Mounts, policy),
	)
	return s, err
}

// rootCapabilities are what package managers, useradd and su need.
var rootCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETGID", "SETUID"}

// grantPrivileges spells out RootAccess and CapAdd.
func (s *Spec) grantPrivileges() (err error) {
	for i := range s.CapAdd {
		if s.CapAdd[i], err = capability.Parse(s.CapAdd[i]); err != nil {
			return fmt.Errorf("%w: %w", security.ErrRefused, err)
		}
	}
	grant := func(names ...string) {
		s.CapAdd = append(s.CapAdd, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(s.CapAdd, name) })...)
	}
	if s.RootAccess {
		if uid, _, numeric := numericUser(cmp.Or(s.User, "root")); uid != 0 || !numeric {
			return fmt.Errorf("--root-access runs commands as root, not as %q: drop --user", s.User)
		}
		s.User, s.WritableRoot = cmp.Or(s.User, "root"), true
		grant(rootCapabilities...)
	}
	// The guest must reach a process that has changed its uid. A job that can do so gains nothing by it.
	if slices.Contains(s.CapAdd, "SETUID") {
		grant("KILL")
	}
	return nil
}

func checkWaivers(names []string) error {
	known := security.GapNames()
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown name %.40q for --allow-missing: use one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func oneOf[T ~string](what string, value T, known ...T) error {
	if slices.Contains(known, value) {
		return nil
	}
	return fmt.Errorf("%s %q: want one of %q", what, value, known)
}

func (s Spec) checkLimits() error {
	switch {
	case s.Memory > 0 && s.Memory < minMemory:
		return fmt.Errorf("memory %s: want at least %s", size(s.Memory), size(minMemory))
	case math.IsNaN(s.CPUs) || s.CPUs > 0 && s.CPUs < minCPUs:
		return fmt.Errorf("cpus %v: want at least %v", s.CPUs, minCPUs)
	case s.CPUShares < 0 || s.CPUShares == 1:
		return fmt.Errorf("cpu shares %d: want 2 or more", s.CPUShares)
	}
	return nil
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

func checkUser(user string) error {
	name, group, hasGroup := strings.Cut(user, ":")
	bad := func(r rune) bool { return r <= ' ' || r == ':' }
	if strings.ContainsFunc(name+group, bad) || hasGroup && (name == "" || group == "") || strings.HasPrefix(name, "-") {
		return fmt.Errorf("user %q: want NAME, UID, NAME:GROUP or UID:GID", user)
	}
	return nil
}

// checkTarget judges a clean path at which something is to be mounted.
func checkTarget(what, target string) error {
	if !path.IsAbs(target) || strings.ContainsFunc(target, func(r rune) bool { return r < ' ' }) {
		return fmt.Errorf("%s %q: want an absolute path in the container", what, target)
	}
	for _, dir := range []string{"/proc", "/sys", "/dev", wire.GuestDir, wire.SeedDir} {
		if paths.Within(target, dir) || paths.Within(dir, target) {
			return fmt.Errorf("%s %q would hide %s, which the container needs", what, target, dir)
		}
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	for key := range labels {
		if key == "" || strings.HasPrefix(key, driver.LabelPrefix) {
			return fmt.Errorf("label %q: want a key that is not empty or under %q", key, driver.LabelPrefix)
		}
	}
	return nil
}
