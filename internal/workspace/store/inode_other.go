//go:build !unix

package store

import "io/fs"

// inode is the same for every folder here, so only its path tells one from another.
func inode(fs.FileInfo) uint64 { return 0 }
