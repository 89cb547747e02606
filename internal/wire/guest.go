package wire

import "time"

// How engines start the guest.
const (
	// GuestDir is the read-only mount that holds the guest.
	GuestDir  = "/.warmpool"
	GuestPath = GuestDir + "/guest"

	// ModeInit is the container's PID 1.
	ModeInit = "init"
	// ModeConnect joins its own stdin and stdout to PID 1.
	ModeConnect = "connect"
	// ModeSolo serves one session on its stdin and stdout. It cannot reset.
	ModeSolo = "solo"
	// ModeProcess is ModeSolo in a scratch folder, which is its second argument.
	// It creates that folder, and deletes it at the end.
	ModeProcess = "process"

	// ConnectUID runs ModeConnect, and nothing else: no job can signal that
	// process or pass for it. It lies within a rootless engine's 65536 ids.
	ConnectUID = 65531

	// GuestPids is how many threads PID 1 and ModeConnect have between them.
	GuestPids = 20

	// Linger is how long PID 1 waits for a new stream before it exits.
	Linger = 10 * time.Second
)
