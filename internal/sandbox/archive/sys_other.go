//go:build !unix

package archive

import "io/fs"

const openFlags = 0

// sharedInode finds no hard links here, so each name is packed as a copy.
func sharedInode(fs.FileInfo) (inode, bool) { return inode{}, false }
