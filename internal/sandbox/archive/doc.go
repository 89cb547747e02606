// Package archive moves folders as tar streams.
//
// Both the host and the guest link it, so it uses only the standard library.
// The host unpacks what a job produced, and the guest unpacks among a job's
// files, so [Unpack] trusts neither the archive nor its destination. [Pack]
// reads a tree that a job may still be changing.
//
// Both work through [os.Root], one name at a time from an open parent. That
// confines them to the folder, lets them refuse the symlinks that a Root alone
// would follow, and keeps a file's cost independent of its depth. A path may
// be 4096 bytes long at most.
package archive
