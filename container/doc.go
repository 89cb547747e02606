// Package container runs commands and moves files in one hardened container.
//
// Most programs want package pool, which keeps containers warm and lends them
// out. They come here for the types that describe the work: [Spec], [Cmd] and
// [Result].
//
// To manage containers yourself, [Prepare] a Spec once and [Template.Start]
// each one. A [Container] keeps a single stream open to a small program, the
// guest, that is its PID 1. Every call travels on that stream, so a command
// costs about a fork and an exec. If the stream ends and the host does not come
// back, the guest exits and the engine removes the container.
package container
