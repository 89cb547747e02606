package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/container"
)

func TestFlagsOverrideTheEnvironment(t *testing.T) {
	env := map[string]string{"WARMPOOL_IMAGE": "node", "WARMPOOL_ALLOWED_IMAGES": "node:*, python:*"}
	for line, want := range map[string]container.Spec{
		"--memory 1.5g -e A=b=c,d":                         {Image: "node", Memory: 3 << 29, Env: map[string]string{"A": "b=c,d"}},
		"--image python -m none --cpus none --cap-add A,B": {Image: "python", Memory: -1, CPUs: -1, CapAdd: []string{"A", "B"}},
	} {
		var s Pool
		cmd := new(cobra.Command)
		s.AddContainerFlags(cmd)
		if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		cfg, err := s.Resolve(func(name string) string { return env[name] })
		want.Pull, want.Network, want.Storage = "missing", "none", "memory"
		if err != nil || !reflect.DeepEqual(cfg.Spec, want) || len(cfg.Policy.AllowImages) != 2 {
			t.Errorf("%s: %+v, %v", line, cfg, err)
		}
	}
}

func TestTheServerWideKeysAreFlagsOfAPool(t *testing.T) {
	cmd := new(cobra.Command)
	new(Pool).addServedPoolFlags(cmd)
	for _, name := range slices.Concat(serverWide, clientFlags) {
		if cmd.Flags().Lookup(name) == nil {
			t.Errorf("there is no flag --%s", name)
		}
	}
}
