package driver

import (
	"context"
	"errors"
)

// ErrFilesGone means that a claimed volume no longer exists.
var ErrFilesGone = errors.New("the files are gone from the engine")

// The keys of [Claim.Volumes].
const (
	RoleWorkdir = "workdir"
	RoleHome    = "home"
	// RoleInner and a hash of its path name a volume inside one of those.
	RoleInner = "inner-"
)

// Claim names the volumes that hold a workspace's files, so that they can outlive
// its container. It is stored in the state folder.
type Claim struct {
	// Container is the one for which the claim was first made, and identifies it.
	Container string `json:"container"`
	// Volumes is by role. It is empty unless all that a save covers is on volumes.
	Volumes map[string]string `json:"volumes,omitempty"`

	// UID, GID and KeepID say who owns the files, as in a [Plan].
	UID    int  `json:"uid"`
	GID    int  `json:"gid"`
	KeepID bool `json:"keep_id,omitempty"`
}

// Owner is the workspace that has a claim.
type Owner struct {
	Machine   string `json:"machine"` // its host's name
	Folder    string `json:"folder"`  // the absolute path of its state folder
	Workspace string `json:"workspace"`
	Temporary bool   `json:"temporary,omitempty"`
}

// Claimed is a claim as the engine has it on record.
type Claimed struct {
	Claim
	Owner
}

// Claimer is a [Driver] on which files can outlive their container. Its Prune
// spares a retained claim, with its volumes and its first container.
type Claimer interface {
	// Describe returns the claim that a container was started on, or else one for
	// its own volumes at these paths, which are by role. It changes nothing.
	Describe(ctx context.Context, id string, roles map[string]string) (Claim, error)
	// Retain records a claim on the engine, even one with no volumes, and protects
	// them. It can be repeated, to repair that or to replace the record of another
	// [Owner.Folder]. A missing volume is [ErrFilesGone], and is not made anew.
	Retain(ctx context.Context, claim Claim, owner Owner) error
	// Release removes a claim's containers, its volumes, and last its record. It can
	// be repeated. Only ctx limits it, since a large volume takes minutes.
	Release(ctx context.Context, claim Claim) error
	// Claims lists the claims of every owner.
	Claims(ctx context.Context) ([]Claimed, error)
}

// Unpauser is a [Driver] whose containers can be paused.
type Unpauser interface {
	// Unpause lets a container run on. One that is not paused is no error.
	Unpause(ctx context.Context, id string) error
}

// HostDetector is a [Driver] that can tell whether a container is in use.
type HostDetector interface {
	// HasHost reports whether some host has a stream to the container now, and
	// does not disturb that stream. A container that is gone has none.
	HasHost(ctx context.Context, id string) (bool, error)
}
