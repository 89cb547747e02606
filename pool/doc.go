// Package pool keeps hardened containers warm and lends them out.
//
// [Pool.Run] runs one command in a clean container. For more, [Pool.Acquire]
// returns a [Lease]: a container that is the caller's until [Lease.Release].
// Release resets it for the next caller, or destroys it if the reset's checks
// do not pass.
//
// A [Manager] holds several pools under one limit, and each [Workspace]: a
// container with a name, whose files are saved and restored for as long as an
// agent keeps coming back to it.
//
// Commands and containers are described by the types of package container.
package pool
