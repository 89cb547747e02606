package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// settings is what the flags and the environment say about a pool.
type settings struct {
	pool.Config
	engine      string
	runtime     string
	cluster     kubernetes.Engine
	denyEscapes bool
	serverPool  string
}

// addContainerFlags adds the flags of every command that makes containers.
func (s *settings) addContainerFlags(cmd *cobra.Command) {
	s.addSpecFlags(cmd, container.StorageMemory, fmt.Sprint(container.DefaultMemory>>20, "m"))
}

// addWorkspaceContainerFlags is addContainerFlags with the defaults of a
// [pool.Manager] that keeps workspaces.
func (s *settings) addWorkspaceContainerFlags(cmd *cobra.Command) {
	s.addSpecFlags(cmd, container.StorageDisk, "2g")
}

func (s *settings) addSpecFlags(cmd *cobra.Command, storage container.Storage, shownMemory string) {
	spec := &s.Spec
	spec.Pull, spec.Network, spec.Storage = container.PullMissing, container.NetworkNone, storage

	addGroup(cmd, "Container", func(f *pflag.FlagSet) {
		f.StringVar(&spec.Image, "image", "", "the `IMAGE` to run (default $WARMPOOL_IMAGE, or "+container.DefaultImage+")")
		f.Var(oneOf(&spec.Pull, container.PullMissing, container.PullAlways, container.PullNever), "pull", "when to pull the image")
		f.StringVar(&spec.Platform, "platform", "", "the image's `OS/ARCH` (default: the engine's)")
		defineEnvFlags(f, &spec.Env, "for every command")
		f.VarP(mounts(&spec.Mounts), "volume", "v", "mount a host file or folder, read-only unless the option is rw; z or Z relabels it for SELinux; repeatable")
		f.StringVarP(&spec.Workdir, "workdir", "w", container.DefaultWorkdir, "the scratch `DIR` where commands start")
		f.StringVarP(&spec.User, "user", "u", "", "run as `USER[:GROUP]` (default: your uid:gid; 1000:1000 for root)")
		f.Var(oneOf(&spec.Network, container.NetworkNone, container.NetworkFull), "network", "what commands can reach")
		f.Var(names(&spec.AllowHosts, "NAME[:PORT]"), "allow-host", "with no network, let commands reach this host through a proxy; *.NAME covers its subdomains; repeatable")
		f.Var(ports(&spec.HostPorts), "host-port", "show this port of the host's loopback on the container's; repeatable")
		f.Var(oneOf(&spec.Storage, container.StorageMemory, container.StorageDisk), "storage", "what holds the workdir and HOME")
		f.Var(names(&spec.Scratch, "DIR"), "scratch", "make another folder empty and writable, as /tmp is; repeatable")
		f.Var(pairs(&spec.Labels, ""), "label", "label the containers; repeatable")
	})
	addGroup(cmd, "Limit", func(f *pflag.FlagSet) {
		f.VarP(sizeLimit(&spec.Memory, shownMemory), "memory", "m", "memory, scratch space included, or none")
		f.Var(cpuLimit(&spec.CPUs, strconv.Itoa(container.DefaultCPUs)), "cpus", "processor time in cores, or none")
		f.Var(atLeast(&spec.CPUShares, 2, ""), "cpu-shares", "weight against other containers (default: the engine's)")
		f.Var(countLimit(&spec.PidsLimit, strconv.Itoa(container.DefaultPidsLimit)), "pids-limit", "processes and threads, or none")
		f.Var(sizeLimit(&spec.WorkdirSize, ""), "workdir-size", "size of the workdir, or none (default: a share of --memory)")
		f.Var(sizeLimit(&spec.TmpSize, ""), "tmp-size", "size of /tmp, or none (default: a share of --memory)")
	})
	addGroup(cmd, "Security", func(f *pflag.FlagSet) {
		f.BoolVar(&spec.WritableRoot, "writable-root", false, "let commands change the image's files; no container is reused")
		f.Var(names(&spec.CapAdd, "NAME"), "cap-add", "grant a capability such as CHOWN; no container is reused")
		f.Var(names(&spec.AllowMissing, "NAME", security.GapNames()...), "allow-missing", "go on without a part of the boundary, such as pids")
		f.Var(names(&s.Policy.AllowImages, "PATTERN"), "allow-image", "allow only images such as 'python:*' (default $WARMPOOL_ALLOWED_IMAGES)")
		f.StringArrayVar(&s.Policy.AllowMounts, "allow-mount", nil, "allow only mounts under `DIR`; repeatable")
		f.StringArrayVar(&s.Policy.DenyCommands, "deny-command", nil, "refuse commands that match `REGEXP`: a tripwire, not a boundary")
		f.BoolVar(&s.denyEscapes, "deny-escapes", false, "refuse commands that name docker.sock, nsenter and the like")
	})
	s.addEngineFlags(cmd)
}

func (s *settings) addPoolFlags(cmd *cobra.Command) {
	s.MinIdle, s.Reuse = 1, pool.ReuseReset
	addGroup(cmd, "Pool", func(f *pflag.FlagSet) {
		f.Var(countLimit(&s.MaxSize, ""), "max-size", "most containers at a time, or none (default: --jobs if given, else twice the engine's CPUs, or 8 on Kubernetes)")
		f.Var(atLeast(&s.MinIdle, 0, "1"), "min-idle", "spare containers to keep warm, within --max-size")
		f.Var(timeLimit(&s.IdleTimeout, "5m"), "idle-timeout", "destroy an unused container above --min-idle, or none")
		f.Var(timeLimit(&s.MaxLifetime, "1h"), "max-lifetime", "replace an older container between jobs, or none")
		f.Var(countLimit(&s.MaxUses, api.None), "max-uses", "replace a container after so many jobs")
		f.Var(oneOf(&s.Reuse, pool.ReuseReset, pool.ReuseNever), "reuse", "reset a container between jobs, or destroy it")
	})
}

// defineCommandFlags defines the flags that a job's keys of the same names override.
func defineCommandFlags(f *pflag.FlagSet, c *api.Command) {
	for _, flag := range c.Flags() {
		defineKeyFlag(f, flag)
	}
}

// defineScriptFlags defines those of them that a script has.
func defineScriptFlags(f *pflag.FlagSet, c *api.Command) {
	for _, flag := range c.Flags() {
		if flag.OfScript {
			defineKeyFlag(f, flag)
		}
	}
}

func defineKeyFlag(f *pflag.FlagSet, flag api.Flag) {
	set := func(text string) error { return flag.Set([]byte(text)) }
	f.Var(&value{kind: flag.Kind, text: flag.Default, choices: flag.Choices, set: set}, flag.Name, flag.Usage)
}

// config completes the flags from the environment.
func (s *settings) config(getenv func(string) string) (pool.Config, error) {
	cfg := s.Config
	cfg.Spec.Image = cmp.Or(cfg.Spec.Image, getenv("WARMPOOL_IMAGE"))
	if allowed := getenv("WARMPOOL_ALLOWED_IMAGES"); allowed != "" && len(cfg.Policy.AllowImages) == 0 {
		if cfg.Policy.AllowImages = splitList(allowed); len(cfg.Policy.AllowImages) == 0 {
			return cfg, fmt.Errorf("WARMPOOL_ALLOWED_IMAGES=%q names no image", allowed)
		}
	}
	if s.denyEscapes {
		cfg.Policy.DenyCommands = append(security.EscapePatterns(), cfg.Policy.DenyCommands...)
	}
	var err error
	if cfg.Engine, err = s.chooseEngine(getenv); err != nil {
		return cfg, err
	}
	// A job ends by its own timeout, and waits for a container as long as others hold them.
	cfg.AcquireTimeout, cfg.LeaseIdleTimeout, cfg.LeaseLifetime = -1, -1, -1
	return cfg, cfg.Policy.Validate()
}

// observed has a pool log to stderr, and show its pull there.
func (a *app) observed(cfg pool.Config) pool.Config {
	cfg.Logger = a.logger()
	cfg.OnPull = func(p container.PullProgress) {
		a.stderr.progress("pulling "+p.Image, p.Current, p.Total, progressbar.OptionShowBytes(true))
	}
	return cfg
}

// start runs open, which may pull an image, and tidies up after it.
func start[T any](ctx context.Context, a *app, open func() (T, error)) (T, error) {
	defer a.stderr.endProgress()
	opened, err := open()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return opened, err
}

func (a *app) openPool(ctx context.Context, cfg pool.Config) (*pool.Pool, error) {
	return start(ctx, a, func() (*pool.Pool, error) { return pool.New(ctx, a.observed(cfg)) })
}

// closePool only warns, since the work is done and containers that have lost
// their host remove themselves.
func (a *app) closePool(p io.Closer) {
	if err := p.Close(); err != nil {
		a.say("removing the containers: %v", err)
	}
}
