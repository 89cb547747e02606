// Package sandbox is the host's end of a container: it starts one from a
// [Blueprint], measures its boundary, holds the stream to its guest and removes it.
//
// Package container plans the blueprint, and turns commands and file operations
// into calls. Its Container is defined as this one, so a pointer converts both
// ways. What only workspaces need is here, and so stays out of the public API.
package sandbox
