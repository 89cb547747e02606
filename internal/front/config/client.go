package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// AddServerFlags adds the flags of a command that can use a server or do without.
func (s *Pool) AddServerFlags(cmd *cobra.Command) {
	AddGroup(cmd, "Server", func(f *pflag.FlagSet) {
		f.StringVar(&s.ServerPool, "pool", "", "use the pool of this `NAME` on the server at $WARMPOOL_HOST")
	})
}

// clientFlags are the only flags about containers that a request can carry.
var clientFlags = []string{"image", "env", "env-file"}

// RefuseOperatorFlags fails if any other flag about pools or containers was given.
func RefuseOperatorFlags(given *pflag.FlagSet) error {
	var s Pool
	operator := new(cobra.Command)
	s.AddPoolFlags(operator)
	s.AddContainerFlags(operator)
	var refused error
	given.Visit(func(f *pflag.Flag) {
		if operator.Flags().Lookup(f.Name) != nil && !slices.Contains(clientFlags, f.Name) {
			refused = errors.Join(refused, fmt.Errorf("--%s is the server's to set: give it to `warmpool serve`, or unset WARMPOOL_HOST", f.Name))
		}
	})
	return refused
}
