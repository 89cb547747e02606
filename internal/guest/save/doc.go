// Package save turns a workspace's files into layers, and back.
//
// # What has changed
//
// An index describes the files as the host last got them. A pass walks the trees
// beside it, sends a layer of the differences, and leaves the next index. It reads
// a file only if the inode or the change time differs, or if those prove nothing:
//
//   - The file had changed within a tick of the kernel's clock before the last pass.
//   - It was mapped or being written then. Neither need move the time again.
//   - The file system is not known to move the time at a mapping's first write.
//
// # One moment
//
// Passes follow each other until the layers are known to show the files as they
// were at one moment. That holds if nothing ran during the last pass, or if it
// found nothing new. After two passes, the writers are paused for the next.
package save
