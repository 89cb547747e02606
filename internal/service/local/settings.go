package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

func (s *workspaces) Settings(ctx context.Context, of api.LeaseOptions) (api.PoolSettings, error) {
	p, err := poolOf(ctx, s.manager, of.Pool, of.Image)
	if err != nil {
		return api.PoolSettings{}, notRun(err)
	}
	return describeSettings(p.Config(), p.Info()), nil
}

// describeSettings spells equal settings alike. Result files store these texts,
// so a change of spelling would refuse every resume of them.
func describeSettings(config pool.Config, info container.Info) api.PoolSettings {
	spec := info.Spec
	timeout, _ := api.Duration(config.CommandTimeout).MarshalText() // it cannot fail
	flags := map[string]string{
		"engine": info.Engine, "runtime": runtimeOf(config.Engine), "timeout": string(timeout),
		"memory": spellLimit(spec.Memory), "cpus": spellLimit(spec.CPUs), "cpu-shares": spellLimit(spec.CPUShares), "pids-limit": spellLimit(spec.PidsLimit),
		"workdir-size": spellLimit(spec.WorkdirSize), "tmp-size": spellLimit(spec.TmpSize), "shm-size": spellLimit(spec.ShmSize),
		"ulimit": spellSet(describeAll(spec.Ulimits, describeUlimit)), "hostname": spec.Hostname, "add-host": spellSet(describeHosts(spec.Hosts)),
		"home": spec.Home, "use-entrypoint": strconv.FormatBool(spec.UseEntrypoint),
		"network": string(spec.Network), "allow-host": spellSet(spec.AllowHosts), "host-port": spellSet(spec.HostPorts),
		"upstream": spellSet(describeUpstreams(spec.Upstreams)),
		"preload":  spec.Preload, "user": spec.User, "workdir": spec.Workdir, "storage": string(spec.Storage), "scratch": spellSet(spec.Scratch),
		"volume":        spellSet(describeAll(spec.Mounts, describeMount)),
		"writable-root": strconv.FormatBool(spec.WritableRoot), "cap-add": spellSet(spec.CapAdd), "allow-missing": spellSet(spec.AllowMissing),
		"platform": cmp.Or(spec.Platform, info.Platform), // an id may be that of an index of several
	}
	return api.PoolSettings{Image: spec.Image, ImageID: info.ImageID, Flags: flags}.WithEnv(spec.Env)
}

func runtimeOf(engine container.Engine) string {
	switch e := engine.(type) {
	case docker.Engine:
		return e.Runtime
	case kubernetes.Engine:
		return e.RuntimeClass
	}
	return ""
}

// describeMount has a hash in place of the source, which is a path of the host.
func describeMount(m container.Mount) string {
	sum, mode := sha256.Sum256([]byte(m.Source)), "ro"
	if m.Writable {
		mode = "rw"
	}
	return fmt.Sprintf("#%x:%s:%s", sum[:6], m.Target, mode)
}

// describeUpstreams has a hash in place of each URL, which is the operator's own.
func describeUpstreams(upstreams map[string]container.Upstream) (lines []string) {
	for name, u := range upstreams {
		sum := sha256.Sum256([]byte(u.URL))
		lines = append(lines, fmt.Sprintf("%s=#%x", name, sum[:6]))
	}
	return lines
}

func describeUlimit(u container.Ulimit) string {
	return fmt.Sprintf("%s=%d:%d", u.Name, u.Soft, u.Hard)
}

func describeHosts(hosts map[string]string) (lines []string) {
	for name, address := range hosts {
		lines = append(lines, name+":"+address)
	}
	return lines
}

// spellLimit is empty for zero, which leaves the limit to the engine or to another one.
func spellLimit[T int | int64 | float64](n T) string {
	switch {
	case n < 0:
		return api.None
	case n == 0:
		return ""
	}
	return fmt.Sprint(n)
}

// spellSet spells a list whose order and repeats mean nothing.
func spellSet[T any](items []T) string {
	texts := describeAll(items, func(item T) string { return fmt.Sprint(item) })
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ",")
}
