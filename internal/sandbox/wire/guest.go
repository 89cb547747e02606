package wire

import "time"

// How engines start the guest.
const (
	// GuestDir is the read-only mount that holds the guest.
	GuestDir  = "/.warmpool"
	GuestPath = GuestDir + "/guest"
	// SeedDir is the read-only mount that holds what ModePrepare has written.
	SeedDir = "/.warmpool-seed"

	// ModeInit is the container's PID 1. Its arguments are its Linger and its FirstLinger.
	ModeInit = "init"
	// ModeTrial starts as ModeInit does, and exits where that would wait for the host.
	ModeTrial = "trial"
	// ModeConnect joins its own stdin and stdout to PID 1.
	ModeConnect = "connect"
	// ModeSolo serves one session on its stdin and stdout. It cannot reset.
	ModeSolo = "solo"
	// ModeProcess is ModeSolo in a scratch folder, which is its second argument.
	// It creates that folder, and deletes it at the end.
	ModeProcess = "process"

	// ModePrepare runs where no scratch space covers the image, and writes to SeedDir.
	// Its arguments are UID GID NAME HOME, and pairs of a folder and the [Seed.Path]
	// for it. Unless NAME is empty, it also writes a passwd and a group that have that user.
	ModePrepare = "prepare"

	// ModeRelay is PID 1 of a second container, which shares only its network
	// namespace with the first, and in which ModeConnect runs. Each ends with the
	// other. A second argument is a TCP port to listen on.
	ModeRelay = "relay"
	// ModeProbe prints the answer to a question, or nothing for "no":
	ModeProbe   = "probe"
	ProbeFiles  = "files"  // DIR: the folder that the probe was started in, and a second line if DIR holds any
	ProbeMounts = "mounts" // the folders that are mounts, quoted, one a line
	ProbeUsers  = "users"  // FILE: the content of /etc/passwd or /etc/group
	ProbeReach  = "reach"  // TIMEOUT HOST PORT…: those that take a connection; each may be a $VARIABLE
	ProbePids   = "pids"   // MOST: how many processes can be started, unless that is more
	ProbeHost   = "host"   // whether ModeConnect runs beside it, which it does while a host has a stream

	// ConnectUID runs ModeConnect and ModeRelay, and nothing else: no job can signal that
	// process or pass for it. It lies within a rootless engine's 65536 ids.
	ConnectUID = 65531

	// GuestPids is how many threads PID 1 and ModeConnect have between them.
	GuestPids = 20

	// Linger is how long PID 1 waits for a new stream before it exits.
	Linger = 10 * time.Second
	// FirstLinger is its wait for the first one, from an engine that may be
	// starting many containers.
	FirstLinger = 25 * time.Second
	// StartTimeout bounds the start of one container, whatever the caller allows.
	StartTimeout = 2 * time.Minute
)
