// Package pooltest is an engine in memory, for testing code that uses a pool where
// there is no Docker.
//
// Give an [Engine] to pool.New. The pool, its leases and its errors are then the real
// ones, and so is the protocol that they speak. Only the containers are not: a command
// is a [Handler], and files are kept in memory until the reset.
//
// Timeouts, cancellation, signals, captured and streamed output, background processes
// and all file operations behave as on Docker, and one test suite holds both to that.
// Time is the real one: it cannot be used in a testing/synctest bubble.
//
// It has no users, permissions, limits, shell state, terminals or network, and only one
// file system. What it cannot do at all is an error that says so: workspaces, mounts,
// building an image, RunCode, Cmd.DetachAfter and Forward.
package pooltest
