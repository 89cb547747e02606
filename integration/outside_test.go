package integration

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/warmpool/warmpool/demux"
)

// This file looks at containers from the outside, on any engine.

type found struct{ ID, State string }

// marked lists the containers whose testLabel is mark, running or not.
func marked(t testing.TB, mark string) (containers []found) {
	t.Helper()
	if onCluster {
		return listPods(t, "--selector", testLabel+"="+mark)
	}
	list, err := engine.ContainerList(context.Background(),
		dockerapi.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", testLabel+"="+mark))})
	check(t, err)
	for _, c := range list {
		containers = append(containers, found{c.ID, c.State})
	}
	return containers
}

func exists(t testing.TB, id string) bool {
	t.Helper()
	if onCluster {
		return len(listPods(t, "--field-selector", "metadata.name="+id)) > 0
	}
	_, err := engine.ContainerInspect(t.Context(), id)
	if errdefs.IsInternal(err) && strings.Contains(err.Error(), "no such container") { // Podman, as it removes it
		return false
	} else if !errdefs.IsNotFound(err) {
		check(t, err)
	}
	return err == nil
}

func removeOutside(ctx context.Context, id string) error {
	if onCluster {
		_, err := tryKubectl(ctx, "", "delete", "pod", id)
		return err
	}
	return engine.ContainerRemove(ctx, id, dockerapi.RemoveOptions{Force: true, RemoveVolumes: true})
}

// execOutside runs a script through the engine's own exec call, and returns its stdout.
func execOutside(t testing.TB, id, script string) string {
	t.Helper()
	if onCluster {
		stdout, _ := tryKubectl(t.Context(), "", "exec", id, "--container", "main", "--", "/bin/sh", "-c", script)
		return stdout
	}
	exec, err := engine.ContainerExecCreate(t.Context(), id, dockerapi.ExecOptions{Cmd: []string{"/bin/sh", "-c", script}, AttachStdout: true})
	check(t, err)
	stream, err := engine.ContainerExecAttach(t.Context(), exec.ID, dockerapi.ExecAttachOptions{})
	check(t, err)
	defer stream.Close()
	stdout, err := io.ReadAll(demux.NewReader(stream.Reader, io.Discard))
	check(t, err)
	return string(stdout)
}
