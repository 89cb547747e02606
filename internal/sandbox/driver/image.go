package driver

import (
	"archive/tar"
	"context"
	"strings"
)

// ImageRequest asks for an image.
type ImageRequest struct {
	Ref, Platform string
	Pull          string // "missing", "always" or "never"
	OnPull        func(current, total int64)
}

// Image is a pinned image. An engine of many machines may know only its OS.
type Image struct {
	ID       string
	OS, Arch string // as GOOS and GOARCH

	// The rest is its configuration.
	Env             []string
	User, Workdir   string
	Entrypoint, Cmd []string
	Healthcheck     []string // as a command
	Volumes         []string
	// OnBuild means that it may have ONBUILD instructions.
	OnBuild bool
}

// ImageFiles is a look into the prepared image.
type ImageFiles interface {
	// Workdir returns the image's WORKDIR, which may not be in its [Image].
	Workdir(ctx context.Context) (string, error)
	// Volumes returns the folders at which the engine mounts something, if its [Image] lacks them.
	Volumes(ctx context.Context) ([]string, error)
	// Accounts returns its /etc/passwd or /etc/group, which is empty if it has none.
	Accounts(ctx context.Context, name string) ([]byte, error)
	// Lstat describes a name. It is nil if the name is missing, or if the engine cannot tell.
	// A link's target is absolute. The owner is given only for a folder that not all may enter.
	Lstat(ctx context.Context, name string) (*tar.Header, error)
	// Folder says what it has in dir.
	Folder(ctx context.Context, dir string) (Folder, error)
}

// Folder is what an image has in one.
type Folder struct {
	Exists, HasFiles bool
	// Archive holds them as a wire.Seed does, unless it would be above [MaxArchive].
	Archive []byte
}

// MaxArchive bounds a [Folder.Archive].
const MaxArchive = 1 << 20

// Examiner is a [Driver] that has an image.
type Examiner interface {
	// Examine lends look the prepared image's files.
	Examine(ctx context.Context, look func(ImageFiles) error) error
}

// Builder is a [Driver] that can make images.
type Builder interface {
	// FindImage returns the zero Image if the engine lacks it.
	FindImage(ctx context.Context, ref string) (Image, error)
	// Commit makes an image of a container of [Plan.ForCommit].
	Commit(ctx context.Context, id string, base Image, tag string) error
	// BuildCommand returns the start of the user's own `docker build` or its like, aimed
	// at this engine, and the variables to add to this process's.
	BuildCommand() (args, env []string)
	// TagImage gives an image a further name, and UntagImage takes one away.
	TagImage(ctx context.Context, ref, tag string) error
	UntagImage(ctx context.Context, tag string) error

	// MarkUse records on the engine that a state folder may need a built image.
	MarkUse(ctx context.Context, tag string, by Owner) error
	// PruneImages removes the built images that no container or open driver has,
	// unless needs says that a state folder that is on record for one does.
	PruneImages(ctx context.Context, needs func(tag string, by Owner) bool) (removed int, err error)
}

// BuiltRepository is the name of every image that warmpool builds. Its tag is a hash of the inputs.
const BuiltRepository = "warmpool-built"

// IsBuilt reports whether ref is such an image's.
func IsBuilt(ref string) bool { return strings.HasPrefix(ref, BuiltRepository+":") }
