package container

// ShellState is what a shell leaves for the next one: see [Cmd.State]. The zero
// value is the container's own directory and environment. Functions, aliases
// and variables that were not exported are not part of it.
type ShellState struct {
	// Dir is the working directory. Empty means the workdir. If it is gone, a
	// command with no [Cmd.Dir] does not run: see [ErrDirGone].
	Dir string
	// Env holds the variables that were exported or changed, and Unset names
	// those that were removed.
	Env   map[string]string
	Unset []string
}
