package local

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/pool"
)

// A new field of the Spec fails this test until it is described or listed.
func TestEveryFieldOfTheSpecShowsInTheSettingsOrIsFree(t *testing.T) {
	// A build shows in the image's id, and RootAccess in the fields that it fills.
	free := []string{"Pull", "Labels", "Dockerfile", "BuildDir", "BuildArgs", "BuildTarget", "Setup", "RootAccess", "UseHostProxy"}
	samples := []any{
		"x", true, 2, []string{"x"}, []int{2}, map[string]string{"A": "private"},
		[]container.Mount{{Source: "/private", Target: "/in"}}, []container.Ulimit{{Name: "x"}},
		map[string]container.Upstream{"api": {URL: "https://private.invalid"}},
	}
	plain := describeSettings(pool.Config{}, container.Info{ImageID: "sha256:1"})
	for field := range reflect.TypeFor[container.Spec]().Fields() {
		i := slices.IndexFunc(samples, func(sample any) bool { return reflect.TypeOf(sample).ConvertibleTo(field.Type) })
		if i < 0 {
			t.Fatalf("there is no sample for %s", field.Name)
		}
		info := container.Info{ImageID: "sha256:1"}
		reflect.ValueOf(&info.Spec).Elem().FieldByIndex(field.Index).Set(reflect.ValueOf(samples[i]).Convert(field.Type))
		got := describeSettings(pool.Config{}, info)
		if reflect.DeepEqual(got, plain) != slices.Contains(free, field.Name) || field.Name != "Hosts" && strings.Contains(fmt.Sprint(got), "private") {
			t.Errorf("%s: %v", field.Name, got)
		}
	}
	for _, engine := range []container.Engine{docker.Engine{Runtime: "runsc"}, kubernetes.Engine{RuntimeClass: "runsc"}} {
		if got := describeSettings(pool.Config{Engine: engine}, container.Info{}); got.Flags["runtime"] != "runsc" {
			t.Errorf("%T: %v", engine, got)
		}
	}
}

// The names are a stored format, so they are written out, and held to the flags here.
func TestEverySettingIsNamedAfterAFlagOfServe(t *testing.T) {
	serve := new(cobra.Command)
	new(config.Server).AddTo(serve)
	for name := range describeSettings(pool.Config{}, container.Info{}).Flags {
		if serve.Flags().Lookup(name) == nil {
			t.Errorf("there is no flag --%s", name)
		}
	}
}

func TestTheOrderOfAListIsNoSetting(t *testing.T) {
	got := describeSettings(pool.Config{}, container.Info{Spec: container.Spec{AllowHosts: []string{"b", "a", "b"}}})
	if got.Flags["allow-host"] != "a,b" {
		t.Errorf("got %v", got)
	}
}
