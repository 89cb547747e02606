//go:build !unix

package cli

func privateUmask() (restore func()) { return func() {} }
