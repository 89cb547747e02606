package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/container/process"
)

var engineNames = []string{"docker", "podman", "kubernetes", "process"}

func (s *Pool) addEngineFlags(cmd *cobra.Command) {
	AddGroup(cmd, "Engine", func(f *pflag.FlagSet) {
		f.Var(OneOf(&s.engine, engineNames...), "engine", "what runs the containers (default $WARMPOOL_ENGINE, or docker)")
		f.StringVar(&s.runtime, "runtime", "", "the OCI runtime's `NAME`, or on Kubernetes the RuntimeClass's (default: the engine's)")
	})
	AddGroup(cmd, "Kubernetes", func(f *pflag.FlagSet) {
		k := &s.cluster
		s.defineClusterFlags(f)
		f.Var(pairs(&k.NodeSelector, ""), "node-selector", "use only nodes with this label; repeatable")
		f.Var(names(&k.Tolerations, "KEY[=VALUE][:EFFECT]"), "toleration", "use nodes with this taint too; repeatable")
		f.Var(names(&k.PullSecrets, "NAME"), "pull-secret", "pull images with this secret; repeatable")
		f.Var(pairs(&k.Annotations, ""), "annotation", "annotate the pods; repeatable")
		f.StringVar(&k.InitImage, "init-image", "", "an `IMAGE` with a shell, through which the guest gets into one that has none")
		f.Var(TimeLimit(&k.ScheduleTimeout, "30s"), "schedule-timeout", "how long a pod may wait for a node")
	})
}

// AddPruneFlags adds only the flags that find an engine.
func (s *Pool) AddPruneFlags(cmd *cobra.Command) {
	AddGroup(cmd, "Engine", func(f *pflag.FlagSet) {
		f.Var(OneOf(&s.engine, engineNames...), "engine", "the engine to clean (default $WARMPOOL_ENGINE, or docker)")
		s.defineClusterFlags(f)
	})
}

// defineClusterFlags defines the flags that find a namespace.
func (s *Pool) defineClusterFlags(f *pflag.FlagSet) {
	f.StringVar(&s.cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: as kubectl finds it, or the pod's own credentials)")
	f.StringVar(&s.cluster.KubeContext, "kube-context", "", "the `NAME` of one of its contexts (default: the current one)")
	f.StringVar(&s.cluster.Namespace, "namespace", "", "the `NAME` of the pods' namespace (default: the context's)")
}

// ChooseEngine maps an engine's name to the engine.
func (s *Pool) ChooseEngine(getenv func(string) string) (container.Engine, error) {
	name := cmp.Or(s.engine, getenv("WARMPOOL_ENGINE"), "docker")
	if name != "kubernetes" && !reflect.ValueOf(s.cluster).IsZero() {
		return nil, fmt.Errorf("a Kubernetes flag was given, but the engine is %s: add --engine kubernetes", name)
	}
	switch name {
	case "docker", "podman":
		return docker.Engine{Runtime: s.runtime, Podman: name == "podman"}, nil
	case "kubernetes":
		engine := s.cluster
		engine.RuntimeClass = s.runtime
		return engine, nil
	case "process":
		if s.runtime != "" {
			return nil, errors.New("the process engine has no OCI runtime: drop --runtime")
		}
		return process.Engine{}, nil
	default:
		return nil, fmt.Errorf("WARMPOOL_ENGINE=%q: want docker, podman, kubernetes or process", name)
	}
}
