// Package driver says what an engine must do. It is all that the packages above
// know about Docker or any other: they decide, and a driver translates.
package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/accounts"
)

var (
	// ErrUnavailable is matched by any error that comes from not reaching the engine,
	// or from its not answering in time.
	ErrUnavailable = errors.New("the engine is unavailable")
	// ErrStopped is matched by the error of [Driver.Check] for a container that
	// has exited, is being removed or is gone. It will never run again.
	ErrStopped = errors.New("the container is not running")
	// ErrOutOfMemory is matched too, if the kernel killed its guest for memory.
	ErrOutOfMemory = errors.New("it ran out of memory")
	// ErrPaused is matched instead for a container that is paused, and so is intact.
	ErrPaused = errors.New("the container is paused")
	// ErrOccupied is matched by the error of [Driver.Create] if the image has
	// files in [Plan.Vacant], or a WORKDIR that its [Image] did not show.
	ErrOccupied = errors.New("the image has files there")
)

// NoAnswer is the error of a request that timed out. It matches [ErrUnavailable],
// and [context.DeadlineExceeded], by which a slow engine differs from one that is down.
func NoAnswer(endpoint string) error {
	return fmt.Errorf("%w: no answer from %s: %w", ErrUnavailable, endpoint, context.DeadlineExceeded)
}

// Labels that every container carries.
const (
	LabelPrefix = "warmpool."
	LabelOwner  = LabelPrefix + "owner" // one value for each host process
	LabelPool   = LabelPrefix + "pool"
)

// AbandonedAfter is how long a container may stay unstarted before it is pruned.
// It is longer than any live host waits for a start.
const AbandonedAfter = 5 * time.Minute

// Driver is a connection to an engine. It is safe for concurrent use.
type Driver interface {
	// Info describes the engine.
	Info() Info
	// Ping returns nil if the engine answers.
	Ping(ctx context.Context) error
	// Prepare pulls an image if need be, pins it and makes the guest ready for it.
	Prepare(ctx context.Context, req ImageRequest) (Image, error)
	// Create starts a container whose PID 1 is the guest. It leaves nothing
	// behind when it fails, even if ctx was cancelled. Only with
	// ErrUnavailable may a container be left, and id then names it.
	Create(ctx context.Context, plan *Plan) (id string, err error)
	// Dial opens a stream to the guest. With a user, it starts another guest
	// as that user instead. ctx covers only the opening.
	Dial(ctx context.Context, id, user string) (io.ReadWriteCloser, error)
	// Check returns nil if the container is running, and otherwise why not.
	Check(ctx context.Context, id string) error
	// Remove returns once the container and its scratch space are gone.
	// One that is gone already is no error. One that fails is not tried again.
	Remove(ctx context.Context, id string) error
	// Prune removes what dead hosts left behind, and nothing that a live one
	// can be using. It spares what this driver has prepared.
	Prune(ctx context.Context) (Pruned, error)
	// Close removes what failed calls have left, and ends the connection. It leaves
	// alone the containers that Create has returned.
	Close() error
}

// Info describes an engine and its abilities.
type Info struct {
	Name, Version, Endpoint string
	CPUs                    int   // of its machine; 0 for a cluster
	Memory                  int64 // the same

	// ImageID is set by an engine that learns it only from its first container.
	ImageID string

	// Cluster means that containers run on many machines.
	Cluster bool
	// Bare means that commands run on this machine, with no container. A Plan is
	// ignored, and the guest chooses the workdir and HOME.
	Bare bool
	// Remote means that the engine does not see this machine's files.
	Remote bool
	// OneUser means that Dial takes no user.
	OneUser bool
	// Linger, if set, says that containers run on while the engine is away, and
	// that their guests wait so long for a new stream.
	Linger time.Duration
	// Private lists paths that must never be mounted, such as the engine's socket.
	Private []string
	// EscapeInput means that the stream to the guest has detach keys.
	EscapeInput bool
	// IDs says what a container's uids are on the engine's machine.
	IDs IDMapping
	// SELinux means that a mount needs a label to be readable.
	SELinux bool
}

// IDMapping is the relation between uids inside a container and outside.
type IDMapping int

const (
	// IDsSame means that they are the same.
	IDsSame IDMapping = iota
	// IDsRemapped means that none inside is any user's outside.
	IDsRemapped
	// IDsRootless means that root inside is the engine's own user outside.
	IDsRootless
	// IDsChoosable is IDsRootless, unless [Plan.KeepID] chooses another than root.
	IDsChoosable
)

// Diagnoser is a [Driver] that can find out why a guest ended before it answered.
type Diagnoser interface {
	// Diagnose returns what the guest or the runtime says as such a container
	// starts, or nothing if it starts well.
	Diagnose(ctx context.Context, plan *Plan) string
}

// Plan is a container with every choice made. A limit of 0 is none.
type Plan struct {
	Image    Image
	Labels   map[string]string
	UID, GID int
	KeepID   bool // those ids are the engine's own user's outside
	// Groups are the user's further ones, which the image gives the name Login.
	Groups []int
	Login  string
	// Entry, if it has a name, is added to the image's users, with UID and GID.
	Entry struct{ Name, Home string }

	Memory    int64
	CPUs      float64
	CPUShares int64
	Pids      int // the guest's own included
	// Ulimits are hard limits to raise, by Docker's names. Negative is none.
	Ulimits map[string]int64

	Hostname     string            // empty for any
	Hosts        map[string]string // addresses by name
	Network      bool
	WritableRoot bool
	CapAdd       []string

	// Vacant, if set, is a folder in which the image must have no files.
	Vacant  string
	Scratch []Scratch
	Mounts  []Mount
	// Covered are folders of the image that would keep the user from Scratch inside them.
	// Each gets an empty, read-only one over it.
	Covered []string
	// Claim, if set, is what the volumes of Scratch belong to. Only a [Claimer] gets one.
	Claim *Claim
	// ForCommit keeps the image's settings where it can. Only a [Builder] gets it.
	ForCommit bool
}

// Account returns Entry with its ids.
func (p *Plan) Account() accounts.Entry {
	return accounts.Entry{Name: p.Entry.Name, Home: p.Entry.Home, UID: p.UID, GID: p.GID}
}

// Seeds returns the arguments of wire.ModePrepare that ask for each [Scratch.Seed].
func (p *Plan) Seeds() (args []string) {
	for _, area := range p.Scratch {
		if area.Seed != "" {
			args = append(args, area.Path, area.Seed)
		}
	}
	return args
}

// Scratch is an empty folder that the user owns, and that allows execution.
type Scratch struct {
	Path        string
	Mode        uint32 // as chmod takes it
	Disk        bool
	Size, Files int64 // limits in memory
	// InImage means that the image has a folder at Path, which must not show in it.
	InImage bool
	// Volume, if set, is a claimed volume to use as it is, in place of an empty folder.
	Volume string
	// Seed, if set, is where the guest must find an archive of what the image has at Path.
	Seed string
	// Parents are folders inside, the outer ones first, that lead to a mount. They too
	// must be the user's, and a runtime would make them root's. It is set only with Disk.
	Parents []string
}

// Mount is a checked path of the host.
type Mount struct {
	Source, Target string
	Writable       bool
	Relabel        string // "z", "Z" or empty
}

// Pruned counts what was removed.
type Pruned struct {
	Containers, Volumes int
}
