package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/pool"
)

// This file lets the tests run on the cluster of hack/with-cluster. There
// warmpool has the RBAC of deploy/, and only the tests themselves are the admin.

var onCluster = os.Getenv("WARMPOOL_ENGINE") == "kubernetes"

const sandboxes = "warmpool-sandboxes"

// clusterGaps are what that cluster does not give. kubernetes_test.go tests both.
var clusterGaps = []string{"network", "pids"}

// notOnCluster skips a test of something that Kubernetes lacks.
func notOnCluster(t testing.TB, what string) {
	t.Helper()
	if onCluster {
		t.Skip("not on Kubernetes: " + what)
	}
}

// forCluster moves a pool there, unless it names an engine.
func forCluster(t testing.TB, config pool.Config) pool.Config {
	t.Helper()
	if !onCluster || config.Engine != nil {
		return config
	}
	switch spec := config.Spec; {
	case len(spec.Mounts) > 0:
		notOnCluster(t, "mounts")
	case len(spec.CapAdd) > 0, spec.RootAccess, spec.User == "root":
		notOnCluster(t, "capabilities and root")
	case len(spec.Setup) > 0, spec.Dockerfile != "", spec.UseEntrypoint:
		notOnCluster(t, "builds and entrypoints")
	}
	config.Engine, config.Spec.AllowMissing = kubernetes.Engine{}, slices.Concat(config.Spec.AllowMissing, clusterGaps)
	return config
}

// clusterFlags ask for no more than the cluster gives, since a waiver would be logged.
func clusterFlags() []string {
	if !onCluster {
		return nil
	}
	return []string{"--network", string(container.NetworkFull), "--pids-limit", "512"}
}

func tryKubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "kubectl", append([]string{"--namespace", sandboxes}, args...)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.Getenv("ADMIN_KUBECONFIG"))
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %v: %w: %s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// kubectl runs as the admin, in the namespace of the pods.
func kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := tryKubectl(context.Background(), "", args...)
	check(t, err)
	return out
}

func listPods(t testing.TB, selectors ...string) (pods []found) {
	t.Helper()
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Status   struct{ Phase string }
		}
	}
	check(t, json.Unmarshal([]byte(kubectl(t, append([]string{"get", "pods", "--output", "json"}, selectors...)...)), &list))
	for _, pod := range list.Items {
		pods = append(pods, found{pod.Metadata.Name, pod.Status.Phase})
	}
	return pods
}

// controlCluster runs a verb of hack/cluster.
func controlCluster(t testing.TB, args ...string) {
	t.Helper()
	if out, err := exec.Command("../hack/cluster", args...).CombinedOutput(); err != nil {
		t.Fatalf("cluster %v: %v\n%s", args, err, out)
	}
}

// loadIntoCluster copies an image from the engine.
func loadIntoCluster(t testing.TB, name string) {
	t.Helper()
	archive, err := engine.ImageSave(t.Context(), []string{name})
	check(t, err)
	defer archive.Close()
	load := exec.Command("../hack/cluster", "load", "-")
	load.Stdin = archive
	if out, err := load.CombinedOutput(); err != nil {
		t.Fatalf("load %s: %v\n%s", name, err, out)
	}
}
