package container

// ShellState is what a shell leaves for the next one: see [Cmd.State]. The zero
// value is the container's own directory and environment. Functions, aliases
// and variables that were not exported are not part of it.
type ShellState struct {
	// Dir is the working directory. If it is gone, the workdir is used.
	Dir string
	// Env holds the variables that were exported or changed, and Unset names
	// those that were removed.
	Env   map[string]string
	Unset []string
}
