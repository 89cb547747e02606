// Package demux splits Docker's framed output stream, and captures output up
// to a limit.
//
// When a container has no terminal, Docker's attach, exec and logs endpoints
// carry stdout and stderr on one connection, as frames:
//
//	byte 0     type: 1 stdout, 2 stderr, 3 an error from the daemon
//	bytes 1-3  zero
//	bytes 4-7  the payload's length, big-endian
//
// A [Reader] turns such a stream back into stdout. It does not trust the
// sender: its memory does not depend on the lengths announced, and a stream
// that stops inside a frame is an error rather than short output.
//
// A [Capture] keeps the head, the tail or both ends of whatever is written to
// it, and counts the rest.
package demux
