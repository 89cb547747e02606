package docker

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/docker/cli/cli/config"
	clicontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"
)

// candidate is a place where an engine may be.
type candidate struct {
	host   string
	source string // the setting that names it; empty for a well-known socket
	// tls returns what a tcp:// host is secured with, or nil for nothing.
	tls func() (*tls.Config, error)
	// podmanSSH means that an ssh:// host has the podman command, not docker.
	podmanSSH bool
	// mayBeDocker means that the search for Podman goes on if Docker answers.
	mayBeDocker bool
}

func (c candidate) String() string {
	if c.source == "" {
		return c.host
	}
	return fmt.Sprintf("%s (%s)", c.host, c.source)
}

// sockets are the addresses to try when the user has chosen none.
type sockets struct{ docker, podman []string }

// wellKnownSockets only names them: it touches none.
func wellKnownSockets() sockets {
	home, _ := os.UserHomeDir()
	run := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(os.Getuid()))
	under := func(dir, name string) string { return "unix://" + filepath.Join(cmp.Or(dir, "/"), name) }
	return sockets{
		docker: []string{
			client.DefaultDockerHost,
			under(run, "docker.sock"),
			under(home, ".docker/run/docker.sock"),
		},
		podman: []string{
			under(run, "podman/podman.sock"),
			"unix:///run/podman/podman.sock",
			under(os.TempDir(), "podman/podman-machine-default-api.sock"),
			under(home, ".local/share/containers/podman/machine/podman.sock"),
		},
	}
}

// candidates lists where to look, in order. Nothing follows a place that the
// user chose, except a DOCKER_HOST that may turn out not to be Podman.
func candidates(host string, podman bool, known sockets) ([]candidate, error) {
	containerHost, dockerHost := os.Getenv("CONTAINER_HOST"), os.Getenv(client.EnvOverrideHost)
	var list []candidate
	switch {
	case host != "":
		return []candidate{{host: host, source: "Engine.Host", tls: tlsFromEnv, podmanSSH: podman}}, nil
	case podman && containerHost != "":
		return []candidate{{host: containerHost, source: "CONTAINER_HOST", podmanSSH: true}}, nil
	case dockerHost != "":
		list = []candidate{{host: dockerHost, source: client.EnvOverrideHost, tls: tlsFromEnv, mayBeDocker: true}}
		if !podman {
			return list, nil
		}
	case !podman:
		if chosen, err := currentContext(); chosen != nil || err != nil {
			return chosen, err
		}
		for _, socket := range known.docker {
			list = append(list, candidate{host: socket})
		}
	}
	for _, socket := range known.podman {
		list = append(list, candidate{host: socket, mayBeDocker: true})
	}
	return list, nil
}

// currentContext returns the endpoint of the Docker context in use, or nothing
// if that is the default one.
func currentContext() ([]candidate, error) {
	const endpointName = "docker"
	dir := configDir()
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" {
		file, err := config.Load(dir)
		if err != nil {
			return nil, fmt.Errorf("find the current Docker context: %w", err)
		}
		name = file.CurrentContext
	}
	if name == "" || name == "default" {
		return nil, nil
	}
	contexts := store.New(filepath.Join(dir, "contexts"), store.NewConfig(
		func() any { return &map[string]any{} },
		store.EndpointTypeGetter(endpointName, func() any { return &clicontext.EndpointMetaBase{} })))
	found, err := contexts.GetMetadata(name)
	if err != nil {
		return nil, fmt.Errorf("choose another Docker context (see `docker context ls`): %w", err)
	}
	meta, _ := found.Endpoints[endpointName].(clicontext.EndpointMetaBase)
	if meta.Host == "" {
		return nil, fmt.Errorf("the Docker context %q names no engine", name)
	}
	return []candidate{{host: meta.Host, source: fmt.Sprintf("Docker context %q", name), tls: func() (*tls.Config, error) {
		options := tlsFiles(filepath.Join(contexts.GetStorageInfo(name).TLSPath, endpointName), meta.SkipTLSVerify)
		if options.CAFile+options.CertFile+options.KeyFile == "" && !meta.SkipTLSVerify {
			return nil, nil
		}
		return tlsconfig.Client(options)
	}}}, nil
}

// configDir differs from [config.Dir] in that it does not keep its first answer.
func configDir() string {
	if dir := os.Getenv(config.EnvOverrideConfigDir); dir != "" {
		return dir
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".docker")
	}
	return config.Dir()
}
