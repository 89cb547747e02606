package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	clitypes "github.com/docker/cli/cli/config/types"
	"github.com/docker/docker/api/types/registry"
)

// login is what the user has stored for a registry. The zero value is anonymous.
type login struct {
	auth registry.AuthConfig
	file string // where it was found
	err  error  // why a place could not be searched
}

// findLogin returns when ctx ends, though a credential helper cannot be interrupted.
func findLogin(ctx context.Context, repo reference.Named, podman bool) (login, error) {
	found := make(chan login, 1)
	go func() { found <- searchLogins(repo, podman) }()
	select {
	case l := <-found:
		return l, nil
	case <-ctx.Done():
		return login{}, fmt.Errorf("look for credentials: %w", ctx.Err())
	}
}

// searchLogins prefers the files of the engine's own command. A broken file or
// helper does not end the search, since the image may need no credentials.
func searchLogins(repo reference.Named, podman bool) (l login) {
	dockerFile := filepath.Join(configDir(), config.ConfigFileName)
	files := slices.Insert(podmanAuthFiles(), 0, dockerFile)
	if podman {
		files = append(files[1:], dockerFile)
	}
	for _, name := range files {
		auth, err := readLogin(name, repo, name != dockerFile)
		if err != nil {
			l.err = cmp.Or(l.err, fmt.Errorf("%s: %w", name, err))
			continue
		}
		if auth.Username != "" || auth.IdentityToken != "" || auth.RegistryToken != "" {
			l.file, l.auth = name, registry.AuthConfig{
				Username: auth.Username, Password: auth.Password, ServerAddress: reference.Domain(repo),
				IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
			}
			break
		}
	}
	return l
}

func podmanAuthFiles() []string {
	if name := os.Getenv("REGISTRY_AUTH_FILE"); name != "" {
		return []string{name}
	}
	files := []string{filepath.Join("/run/containers", strconv.Itoa(os.Getuid()), "auth.json")}
	if run := os.Getenv("XDG_RUNTIME_DIR"); run != "" {
		files[0] = filepath.Join(run, "containers/auth.json")
	}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "containers/auth.json"))
	}
	return files
}

// readLogin looks in one file, and asks the helper that it names. In a scoped
// file a key may name a namespace or a repository, and the longest match wins.
func readLogin(name string, repo reference.Named, scoped bool) (clitypes.AuthConfig, error) {
	file := configfile.New(name)
	f, err := os.Open(name)
	if err == nil {
		defer f.Close()
		err = file.LoadFromReader(f)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return clitypes.AuthConfig{}, err
	}
	domain := reference.Domain(repo)
	if !scoped {
		if !file.ContainsAuth() {
			file.CredentialsStore = credentials.DetectDefaultStore("")
		}
		return file.GetAuthConfig(domain)
	}
	if helper := file.CredentialHelpers[domain]; helper != "" {
		return credentials.NewNativeStore(file, helper).Get(domain)
	}
	for scope := repo.Name(); scope != "."; scope = path.Dir(scope) {
		if auth, ok := file.AuthConfigs[scope]; ok {
			return auth, nil
		}
	}
	for key, auth := range file.AuthConfigs { // older files have URLs as keys
		if strings.Contains(key, "://") && strings.Replace(credentials.ConvertToHostname(key), "index.docker.io", "docker.io", 1) == domain {
			return auth, nil
		}
	}
	return clitypes.AuthConfig{}, nil
}

// blame adds to a failed pull what was wrong with the credentials, if anything was.
func (l login) blame(err error, domain string, podman bool) error {
	command := "docker login " + domain
	if podman {
		command = "podman login " + domain
	}
	says := func(signs ...string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(strings.ToLower(err.Error()), sign) })
	}
	refused := says("unauthorized", "denied", "authentication", "auth credentials", "authorization failed", "username/password")
	limited := says("toomanyrequests", "too many requests", "rate limit")
	switch {
	case l.file == "" && l.err != nil:
		return fmt.Errorf("%w; tried without credentials, which could not be read: %w", err, l.err)
	case limited && l.file == "":
		return fmt.Errorf("%w; the registry limits anonymous pulls: run `%s`", err, command)
	case !refused:
		return err
	case l.file == "":
		return fmt.Errorf("%w; found no credentials: check the image's name, or run `%s`", err, command)
	default:
		return fmt.Errorf("%w; used the credentials from %s: check the image's name, or run `%s`", err, l.file, command)
	}
}
