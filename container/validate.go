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
	s.Image = cmp.Or(s.Image, DefaultImage)
	s.Pull = cmp.Or(s.Pull, PullMissing)
	s.Memory = cmp.Or(s.Memory, DefaultMemory)
	s.CPUs = cmp.Or(s.CPUs, DefaultCPUs)
	s.PidsLimit = cmp.Or(s.PidsLimit, DefaultPidsLimit)
	s.Network = cmp.Or(s.Network, NetworkNone)
	s.Storage = cmp.Or(s.Storage, StorageMemory)
	s.Workdir = path.Clean(cmp.Or(s.Workdir, DefaultWorkdir))
	s.Env, s.Labels = maps.Clone(s.Env), maps.Clone(s.Labels)
	s.Mounts, s.CapAdd, s.AllowMissing = slices.Clone(s.Mounts), slices.Clone(s.CapAdd), slices.Clone(s.AllowMissing)
	s.AllowHosts, s.HostPorts, s.Scratch = slices.Clone(s.AllowHosts), slices.Clone(s.HostPorts), slices.Clone(s.Scratch)

	_, preloadErr := s.preloadImports()
	err := cmp.Or(
		preloadErr,
		policy.Validate(),
		policy.CheckImage(s.Image),
		oneOf("pull", s.Pull, PullMissing, PullAlways, PullNever),
		oneOf("network", s.Network, NetworkNone, NetworkFull),
		oneOf("storage", s.Storage, StorageMemory, StorageDisk),
		s.checkLimits(),
		s.checkNetwork(),
		checkUser(s.User),
		checkTarget("workdir", s.Workdir),
		checkLabels(s.Labels),
		security.CheckEnv(s.Env),
		checkWaivers(s.AllowMissing),
		resolveMounts(s.Mounts, policy),
	)
	for i := 0; err == nil && i < len(s.CapAdd); i++ {
		if s.CapAdd[i], err = capability.Parse(s.CapAdd[i]); err != nil {
			err = fmt.Errorf("%w: %w", security.ErrRefused, err)
		}
	}
	return s, err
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
	for _, dir := range []string{"/proc", "/sys", "/dev", wire.GuestDir} {
		if within(target, dir) || within(dir, target) {
			return fmt.Errorf("%s %q would hide %s, which the container needs", what, target, dir)
		}
	}
	return nil
}

// within reports whether name is dir or lies below it.
func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

func checkLabels(labels map[string]string) error {
	for key := range labels {
		if key == "" || strings.HasPrefix(key, driver.LabelPrefix) {
			return fmt.Errorf("label %q: want a key that is not empty or under %q", key, driver.LabelPrefix)
		}
	}
	return nil
}
