// Package security decides what may be asked of a container, and whether a
// container got the confinement that was asked for. It calls no engine.
//
// A [Policy] judges images, mounts and commands before any container is made.
// Its refusals match [ErrRefused] and name their remedy.
//
// A [Boundary] is measured from inside a container, because engines drop limits
// that they cannot enforce, often without a word. [Boundary.Verify] compares
// it with the request and names each [Gap].
package security
