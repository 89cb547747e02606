// Package process runs commands on this machine, with no container. It isolates
// nothing, and is for tests and trusted code on Linux.
//
// Each "container" is a child process with a scratch folder that holds its
// workdir, HOME and TMPDIR. Of the host's environment it gets only PATH. The
// image, the limits and the network setting of a Spec are ignored; a mount, a
// user or a workdir is refused.
//
// Nothing is ever reset or reused. Closing kills that child's descendants and
// deletes its folder, and touches nothing else.
package process
