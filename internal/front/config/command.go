package config

import (
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/service/api"
)

// DefineCommandFlags defines the flags that a job's keys of the same names override.
func DefineCommandFlags(f *pflag.FlagSet, c *api.Command) {
	for _, flag := range c.Flags() {
		defineKeyFlag(f, flag)
	}
}

// DefineScriptFlags defines those of them that a script has.
func DefineScriptFlags(f *pflag.FlagSet, c *api.Command) {
	for _, flag := range c.Flags() {
		if flag.OfScript {
			defineKeyFlag(f, flag)
		}
	}
}

func defineKeyFlag(f *pflag.FlagSet, flag api.Flag) {
	set := func(text string) error { return flag.Set([]byte(text)) }
	f.Var(&value{kind: flag.Kind, text: flag.Default, choices: flag.Choices, set: set}, flag.Name, flag.Usage)
}
