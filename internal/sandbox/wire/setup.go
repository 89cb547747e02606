package wire

// Setup is the first call that a guest gets.
type Setup struct {
	// Workdir is empty for the guest's own working directory.
	Workdir string
	// Home is saved with the workdir. Empty means the guest's own HOME.
	Home string
	// Env is set over the guest's own environment, which is the image's, and
	// EnvDefaults under it.
	Env, EnvDefaults map[string]string
	// Reset asks the guest to record the state that OpReset brings back.
	Reset bool
	// Scratch lists the mounts that the host made for jobs to write in, and
	// Mounts those of the user, which a reset must never enter.
	Scratch, Mounts []string
	// Inner are mounts inside the workdir or HOME that count as a part of it: the image's volumes.
	Inner []string `cbor:",omitempty"`
	// Covered are folders that the user may not enter in the image, and that now only lead to Scratch.
	Covered []string `cbor:",omitempty"`
	// Seeds are the scratch folders that start with files of the image.
	Seeds []Seed `cbor:",omitempty"`
	// Entrypoint is the image's. With UseEntrypoint, it comes before each command's arguments.
	Entrypoint    []string `cbor:",omitempty"`
	UseEntrypoint bool     `cbor:",omitempty"`
	// Ulimits are set for each command.
	Ulimits []Ulimit `cbor:",omitempty"`
	// Claimed means that scratch space holds an earlier container's files.
	Claimed bool `cbor:",omitempty"`
	// DiskLimit bounds the bytes of the workdir and HOME together. Zero is no limit.
	DiskLimit int64 `cbor:",omitempty"`
	// Listen lists the ports of the loopback whose connections go to the host.
	Listen []int `cbor:",omitempty"`
	// Preload, if set, has the arguments that make the image's Python a fork server.
	Preload []string `cbor:",omitempty"`
	// PreloadOptional turns its failure into [Report.PreloadError].
	PreloadOptional bool `cbor:",omitempty"`
}

// Filler is a folder that keeps an engine from filling new scratch space. A setup removes it.
const Filler = ".warmpool-filler"

// Seed is a tar archive of one folder, whose name starts every name in it.
type Seed struct {
	Dir string
	// Path names the archive, in [SeedDir]. If it is empty, Archive holds it.
	Path    string `cbor:",omitempty"`
	Archive []byte `cbor:",omitempty"`
	// Folders must be there too, even if the image lacks them. They are relative to Dir.
	Folders []string `cbor:",omitempty"`
}

// Ulimit is a limit of setrlimit(2).
type Ulimit struct {
	Name       string
	Resource   int
	Soft, Hard uint64
}

// Report is what the guest measured from the inside. A limit of 0 is none.
type Report struct {
	UID, GID        int
	Capabilities    uint64 // the bounding set
	NoNewPrivileges bool
	Seccomp         bool
	ReadOnlyRoot    bool
	Network         bool
	Swap            bool
	Memory          int64
	CPUs            float64
	Pids            int
	// GVisor means that the kernel is gVisor's, where the guest does not reset.
	GVisor bool `cbor:",omitempty"`
	// CannotKill means that a security module keeps the guest from signalling its children.
	CannotKill bool `cbor:",omitempty"`
	// PreloadError says why commands start cold: see [Setup.PreloadOptional].
	PreloadError string `cbor:",omitempty"`
	// Mounts answers [Setup.Mounts], in the reply to a setup by PID 1.
	Mounts []MountReport `cbor:",omitempty"`
}

// MountReport is what the guest found where a mount of the user's should be.
type MountReport struct {
	Device, Inode uint64
	FSType        string
	// Unreadable means that the guest may not open it, and Labelled that its
	// owner and mode are not the reason.
	Unreadable, Labelled bool
	// Below, if set, is a mount inside it that the host did not ask for.
	Below string
}
