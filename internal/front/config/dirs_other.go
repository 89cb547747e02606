//go:build !unix

package config

// checkPrivate has no owners and modes to read here. A folder in the user's
// profile inherits an access list that keeps other users out.
func checkPrivate(string) error { return nil }
