package config

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const groupAnnotation = "warmpool-group"

// AddGroup adds the flags that define makes to cmd, under a heading in its help.
func AddGroup(cmd *cobra.Command, heading string, define func(*pflag.FlagSet)) {
	set := pflag.NewFlagSet(heading, pflag.ContinueOnError)
	set.SortFlags = false
	define(set)
	set.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{groupAnnotation: {heading}} })
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(set)
}

// Group returns the heading of a flag in the help.
func Group(f *pflag.Flag) string {
	if names := f.Annotations[groupAnnotation]; len(names) > 0 {
		return names[0]
	}
	return "General"
}

// Choices returns the values that a shell can offer for a flag.
func Choices(f *pflag.Flag) []string {
	if v, ok := f.Value.(*value); ok {
		return v.choices
	}
	return nil
}

// pathFlags take a path of the host.
var pathFlags = []string{"output", "import", "env-file", "volume", "allow-mount", "config", "state-dir", "token-file", "tls-cert", "tls-key", "kubeconfig"}

// IsPath reports whether a shell should offer the names of files for a flag.
func IsPath(f *pflag.Flag) bool { return slices.Contains(pathFlags, f.Name) }
