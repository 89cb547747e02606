package container

import (
	"io"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/security"
)

// What a zero field of [Spec] means.
const (
	DefaultImage     = "python:3.13-slim"
	DefaultMemory    = 512 << 20
	DefaultCPUs      = 1
	DefaultPidsLimit = 256
	DefaultWorkdir   = "/workspace"     // unless the image has a WORKDIR
	DefaultHome      = "/home/warmpool" // unless the image has one for the user
	DefaultDiskSize  = 8 << 30          // Spec.WorkdirSize with StorageDisk
)

// Spec describes a container. The zero value is a hardened [DefaultImage] with
// no network. A zero limit means its default and a negative one no limit.
type Spec struct {
	// Image is resolved once, by [Prepare]: moving its tag later changes nothing.
	Image string
	// Pull says when Image is pulled. Empty means [PullMissing].
	Pull Pull
	// Platform, such as "linux/arm64", selects a variant of Image.
	// Empty means the engine's own.
	Platform string

	// Dockerfile, in place of Image, is the path of one to build, or of its folder.
	// The user's own `docker build` or `podman build` does that.
	Dockerfile string
	// BuildDir is that build's context. Empty means the Dockerfile's folder.
	BuildDir string
	// BuildArgs and BuildTarget are its --build-arg and --target.
	BuildArgs   map[string]string
	BuildTarget string
	// Setup lists shell commands that prepare the image. They run once, as root and
	// with the network, and without Env. The result, like a Dockerfile's, stays on
	// the engine under a hash of its inputs, and becomes Image.
	Setup []string

	// Memory is in bytes. It covers processes and scratch space held in memory.
	Memory int64
	// CPUs caps processor time: 0.5 is half of one core.
	CPUs float64
	// CPUShares weighs the container against others when cores are short.
	// Zero means the engine's default.
	CPUShares int64
	// PidsLimit caps the processes and threads of all commands together.
	PidsLimit int
	// Ulimits limit each process of a command.
	Ulimits []Ulimit

	// Network is empty or [NetworkNone] for loopback alone.
	Network Network
	// AllowHosts are what commands may reach, with no network, through an HTTP proxy
	// that the usual variables name. Each is NAME, *.NAME or an IP address, and
	// optionally :PORT. A private address must itself be listed, whatever its name.
	AllowHosts []string
	// HostPorts are ports of this machine's loopback that appear on the container's.
	HostPorts []int
	// Upstreams are APIs that commands call through this process, which adds the keys. For
	// each, a command has a local base URL in WARMPOOL_UPSTREAM_ and the name in capitals.
	Upstreams map[string]Upstream
	// UseHostProxy sends the traffic of AllowHosts and Upstreams through this process's
	// HTTPS_PROXY, but for what NO_PROXY names.
	UseHostProxy bool
	// Hostname is the container's own name. Empty means a random one.
	Hostname string
	// Hosts adds IP addresses to /etc/hosts, by name.
	Hosts map[string]string

	// User runs the commands: a name from the image or a uid, and optionally
	// ":" and a group. Empty means the image's USER. If that is root, or with
	// Mounts, it means the calling process's uid and gid, or 1000:1000 for root.
	// Those, any other UID:GID, and a uid that the image lacks are the user "warmpool".
	User string
	// Env is set for every command, over the image's ENV.
	// Nothing comes from the host's environment.
	Env map[string]string
	// UseEntrypoint runs each command through the image's ENTRYPOINT, as `docker run` does.
	UseEntrypoint bool
	// Preload, as "python" or "python:numpy,pandas", keeps the image's Python started in
	// each container, with those modules imported. A command that is plainly that Python
	// is then forked from it, and has [Result.Forked]. docs/guides/preload.md has the rules.
	Preload string

	// Workdir is where commands and relative paths start. Empty means the image's
	// WORKDIR. Home is HOME, and empty means the one that the image gives User.
	//
	// Each is scratch space that User owns. It starts with the image's files there,
	// and a reset puts those back. That does not hold for a folder that lies in a
	// mount, or for root with WritableRoot, who works on the image's own files.
	Workdir, Home string
	// Storage holds the workdir and HOME. Empty means [StorageMemory]. One that
	// starts with more than 1 MiB of files is on disk in any case.
	Storage Storage
	// WorkdirSize, TmpSize and ShmSize are the sizes in bytes of the workdir, /tmp
	// and /dev/shm. Zero means a share of Memory.
	//
	// On disk, WorkdirSize bounds what the workdir and HOME gain together, and zero
	// means [DefaultDiskSize]. A file call that would pass it fails with ENOSPC. A
	// command that goes on writing beyond it is killed, a little late, with [LimitDisk].
	WorkdirSize, TmpSize, ShmSize int64
	// Scratch lists further folders, such as "/var/tmp", that are like /tmp: empty,
	// writable, held in memory and wiped by a reset.
	Scratch []string
	// Mounts are files and folders of the host. A reset never touches them.
	Mounts []Mount

	// WritableRoot lets commands change the image's files, and CapAdd grants
	// capabilities such as "CHOWN". With either, a container is never reused.
	WritableRoot bool
	CapAdd       []string
	// RootAccess is for commands that install packages: the user is root, with
	// WritableRoot and the capabilities that apt-get, useradd and su need.
	RootAccess bool

	// Labels are put on the container. Keys under "warmpool." are reserved.
	Labels map[string]string
	// AllowMissing names the parts of the boundary, such as "pids", that the
	// engine may fail to provide. See [security.Gap].
	AllowMissing []string
}

// Upstream is an API whose key stays out of the container.
type Upstream struct {
	// URL is where requests go, with their own paths below it, as in "https://api.example.com/v1".
	URL string
	// HeaderEnv names, by header, the variable of this process that has its value. A prefix
	// may come first, as in "Bearer API_KEY". It is read for each request, and replaces the
	// command's own header. Nil adds none.
	HeaderEnv map[string]string
}

// Pull says when an image is pulled.
type Pull string

// The values of [Spec.Pull].
const (
	PullMissing Pull = "missing"
	PullAlways  Pull = "always"
	PullNever   Pull = "never"
)

// Network says what a container can reach.
type Network string

// The values of [Spec.Network].
const (
	NetworkNone Network = "none"
	NetworkFull Network = "full" // whatever the engine's default network reaches
)

// Storage says where scratch space is kept.
type Storage string

// The values of [Spec.Storage].
const (
	StorageMemory Storage = "memory" // counts towards Spec.Memory
	StorageDisk   Storage = "disk"   // a volume, removed with the container
)

// Mount shows a file or folder of the host inside a container.
type Mount struct {
	Source   string // on the host; it must exist and pass the policy
	Target   string // an absolute path in the container
	Writable bool
	// Relabel changes the SELinux label of Source, for good, to one that containers
	// may use. Empty leaves it alone, as does an engine without SELinux.
	Relabel Relabel
}

// Relabel says who may use a mount's source under SELinux.
type Relabel string

// The values of [Mount.Relabel], spelled as in Docker's -v.
const (
	RelabelShared  Relabel = "z" // every container
	RelabelPrivate Relabel = "Z" // the containers of one Template, until another relabels it
)

// Options are the settings of [Prepare] that do not describe the container.
type Options struct {
	// Policy judges the Spec, and every command.
	Policy security.Policy
	// OnPull, if set, is called from one goroutine as an image is pulled.
	OnPull func(PullProgress)
	// BuildOutput, if set, gets the output of [Spec.Dockerfile] and [Spec.Setup] as it comes.
	BuildOutput io.Writer
	// PreloadOptional lets a container go on without [Spec.Preload] if its image
	// cannot provide that. It is for a Spec that is used with many images.
	PreloadOptional bool
	// Logger is told of that, and of the connections that [Spec.AllowHosts] refuses. The zero value is silent.
	Logger zerolog.Logger
}

// PullProgress is the state of a pull, summed over the layers seen so far.
type PullProgress struct {
	Image          string
	Current, Total int64 // bytes
}
