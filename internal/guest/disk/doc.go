// Package disk keeps the workdir and HOME within a limit, on engines that have no quota.
//
// Only a walk tells what the folders hold, and a walk is slow. But they cannot grow
// unless their file system does, which statfs tells at once. So a [Bound] adds that
// growth to the last walk's figure, and walks again when the sum passes the limit.
// Others share the file system, and what they delete can hide growth. So it also adds
// up what uploads and commands have written, and while commands work, walks now and then.
//
// An upload that would pass the limit fails. A command cannot be refused a write, so
// it is ended if it makes the files grow further. Files that merely are over the
// limit end nothing, so that commands can still look around and delete.
package disk
