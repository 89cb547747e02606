package config

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// Pool is what the flags and the environment say about a pool.
type Pool struct {
	pool.Config
	engine      string
	runtime     string
	cluster     kubernetes.Engine
	denyEscapes bool
	// ServerPool names a pool of a server, to use in place of all the above.
	ServerPool string
}

// AddContainerFlags adds the flags of every command that makes containers.
func (s *Pool) AddContainerFlags(cmd *cobra.Command) {
	s.addSpecFlags(cmd, container.StorageMemory, fmt.Sprint(container.DefaultMemory>>20, "m"))
}

// AddWorkspaceContainerFlags is AddContainerFlags with the defaults of a
// [pool.Manager] that has workspaces.
func (s *Pool) AddWorkspaceContainerFlags(cmd *cobra.Command) {
	s.addSpecFlags(cmd, container.StorageDisk, "2g")
}

// AddBuildFlags adds those of a command that only makes the image.
func (s *Pool) AddBuildFlags(cmd *cobra.Command) {
	s.addImageFlags(cmd)
	s.addEngineFlags(cmd)
}

func (s *Pool) addImageFlags(cmd *cobra.Command) {
	spec := &s.Spec
	spec.Pull = container.PullMissing
	AddGroup(cmd, "Image", func(f *pflag.FlagSet) {
		f.StringVar(&spec.Image, "image", "", "the `IMAGE` to run (default $WARMPOOL_IMAGE, or "+container.DefaultImage+")")
		f.Var(OneOf(&spec.Pull, container.PullMissing, container.PullAlways, container.PullNever), "pull", "when to pull the image")
		f.StringVar(&spec.Platform, "platform", "", "the image's `OS/ARCH` (default: the engine's)")
		f.Var(texts(&spec.Setup, "COMMAND"), "setup", "prepare the image with a shell command, once, as root and with the network; repeatable")
		f.StringVar(&spec.Dockerfile, "dockerfile", "", "build the image from the Dockerfile at `PATH`, with your docker or podman")
		f.StringVar(&spec.BuildDir, "build-dir", "", "that build's context `DIR` (default: the Dockerfile's folder)")
		f.Var(pairs(&spec.BuildArgs, ""), "build-arg", "set an ARG of that build; repeatable")
		f.StringVar(&spec.BuildTarget, "build-target", "", "the `STAGE` to build")
	})
}

func (s *Pool) addSpecFlags(cmd *cobra.Command, storage container.Storage, shownMemory string) {
	spec := &s.Spec
	spec.Network, spec.Storage = container.NetworkNone, storage

	s.addImageFlags(cmd)
	AddGroup(cmd, "Container", func(f *pflag.FlagSet) {
		DefineEnvFlags(f, &spec.Env, "for every command")
		f.StringVar(&spec.Preload, "preload", "", "fork Python commands from a started interpreter that has imported these modules: `python[:MODULE,...]`")
		f.VarP(mounts(&spec.Mounts), "volume", "v", "mount a host file or folder, read-only unless the option is rw; z or Z relabels it for SELinux; repeatable")
		f.StringVarP(&spec.Workdir, "workdir", "w", "", "the scratch `DIR` where commands start (default: the image's WORKDIR, or "+container.DefaultWorkdir+")")
		f.StringVar(&spec.Home, "home", "", "the scratch `DIR` that is HOME (default: the user's in the image, or "+container.DefaultHome+")")
		f.StringVarP(&spec.User, "user", "u", "", "run as `USER[:GROUP]` (default: the image's USER; for root or with -v, your uid:gid)")
		f.BoolVar(&spec.UseEntrypoint, "use-entrypoint", false, "run each command through the image's ENTRYPOINT")
		f.Var(OneOf(&spec.Network, container.NetworkNone, container.NetworkFull), "network", "what commands can reach")
		f.Var(names(&spec.AllowHosts, "NAME[:PORT]"), "allow-host", "with no network, let commands reach this host through a proxy; *.NAME covers its subdomains; repeatable")
		f.Var(ports(&spec.HostPorts), "host-port", "show this port of the host's loopback on the container's; repeatable")
		f.Var(upstreamURLs(&spec.Upstreams), "upstream", "let commands call an API through this process, at $WARMPOOL_UPSTREAM_NAME: `NAME=URL`; repeatable")
		f.Var(upstreamHeaders(&spec.Upstreams), "upstream-header",
			"add a header to its requests, from a variable that no command sees: `NAME:Header=ENVVAR`, or 'NAME:Header=Bearer ENVVAR'; repeatable")
		f.BoolVar(&spec.UseHostProxy, "use-host-proxy", false, "send the traffic of --allow-host and --upstream through your HTTPS_PROXY")
		f.StringVar(&spec.Hostname, "hostname", "", "the containers' host `NAME` (default: a random one)")
		f.Var(hosts(&spec.Hosts), "add-host", "add a line to /etc/hosts; repeatable")
		f.Var(OneOf(&spec.Storage, container.StorageMemory, container.StorageDisk), "storage", "what holds the workdir and HOME")
		f.Var(names(&spec.Scratch, "DIR"), "scratch", "make another folder empty and writable, as /tmp is; repeatable")
		f.Var(pairs(&spec.Labels, ""), "label", "label the containers; repeatable")
	})
	AddGroup(cmd, "Limit", func(f *pflag.FlagSet) {
		f.VarP(sizeLimit(&spec.Memory, shownMemory), "memory", "m", "memory, scratch space included, or none")
		f.Var(cpuLimit(&spec.CPUs, strconv.Itoa(container.DefaultCPUs)), "cpus", "processor time in cores, or none")
		f.Var(AtLeast(&spec.CPUShares, 2, ""), "cpu-shares", "weight against other containers (default: the engine's)")
		f.Var(countLimit(&spec.PidsLimit, strconv.Itoa(container.DefaultPidsLimit)), "pids-limit", "processes and threads, or none")
		f.Var(sizeLimit(&spec.WorkdirSize, ""), "workdir-size", "size of the workdir, on disk with HOME, or none (default: a share of --memory; on disk 8g)")
		f.Var(sizeLimit(&spec.TmpSize, ""), "tmp-size", "size of /tmp, or none (default: a share of --memory)")
		f.Var(sizeLimit(&spec.ShmSize, ""), "shm-size", "size of /dev/shm, or none (default: a share of --memory; 64m or more from 512m up)")
		f.Var(ulimits(&spec.Ulimits), "ulimit", "limit each process, as in nofile=1024:2048; -1 is no limit; repeatable")
	})
	AddGroup(cmd, "Security", func(f *pflag.FlagSet) {
		f.BoolVar(&spec.RootAccess, "root-access", false, "let commands install packages: root, a writable root and a few capabilities; no container is reused")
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

func (s *Pool) AddPoolFlags(cmd *cobra.Command) {
	s.MinIdle, s.Reuse = 1, pool.ReuseReset
	AddGroup(cmd, "Pool", func(f *pflag.FlagSet) {
		f.Var(countLimit(&s.MaxSize, ""), "max-size", "most containers at a time, or none (default: --jobs if given, else twice the engine's CPUs, or 8 on Kubernetes)")
		f.Var(AtLeast(&s.MinIdle, 0, "1"), "min-idle", "spare containers to keep warm, within --max-size")
		f.Var(TimeLimit(&s.IdleTimeout, "5m"), "idle-timeout", "destroy an unused container above --min-idle, or none")
		f.Var(TimeLimit(&s.MaxLifetime, "1h"), "max-lifetime", "replace an older container between jobs, or none")
		f.Var(countLimit(&s.MaxUses, api.None), "max-uses", "replace a container after so many jobs")
		f.Var(OneOf(&s.Reuse, pool.ReuseReset, pool.ReuseNever), "reuse", "reset a container between jobs, or destroy it")
	})
}

// Resolve completes the flags from the environment.
func (s *Pool) Resolve(getenv func(string) string) (pool.Config, error) {
	cfg := s.Config
	if cfg.Spec.Dockerfile == "" {
		cfg.Spec.Image = cmp.Or(cfg.Spec.Image, getenv("WARMPOOL_IMAGE"))
	}
	if allowed := getenv("WARMPOOL_ALLOWED_IMAGES"); allowed != "" && len(cfg.Policy.AllowImages) == 0 {
		if cfg.Policy.AllowImages = splitList(allowed); len(cfg.Policy.AllowImages) == 0 {
			return cfg, fmt.Errorf("WARMPOOL_ALLOWED_IMAGES=%q names no image", allowed)
		}
	}
	if s.denyEscapes {
		cfg.Policy.DenyCommands = append(security.EscapePatterns(), cfg.Policy.DenyCommands...)
	}
	var err error
	if cfg.Engine, err = s.ChooseEngine(getenv); err != nil {
		return cfg, err
	}
	// A job ends by its own timeout, and waits for a container as long as others hold them.
	cfg.AcquireTimeout, cfg.LeaseIdleTimeout, cfg.LeaseLifetime = -1, -1, -1
	return cfg, cfg.Policy.Validate()
}
