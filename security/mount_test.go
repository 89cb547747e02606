//go:build unix

package security

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// layout makes folders and "link -> target" symlinks in a new working
// directory, where the caller's home is people/me.
func layout(t *testing.T, entries ...string) string {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(base)
	t.Setenv("HOME", base+"/people/me")
	for _, entry := range entries {
		if link, target, ok := strings.Cut(entry, " -> "); ok {
			must(t, os.Symlink(target, link))
		} else {
			must(t, os.MkdirAll(entry, 0o755))
		}
	}
	return base
}

// judge checks each source against a part of its refusal, or "" for none.
func judge(t *testing.T, p Policy, verdicts map[string]string) {
	t.Helper()
	for source, why := range verdicts {
		if _, err := p.CheckMount(source); why != "" {
			wantRefusal(t, err, source, why)
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestSystemFoldersAreDeniedEvenIfAllowed(t *testing.T) {
	layout(t, "innocent -> /etc", "etc")
	judge(t, Policy{AllowMounts: []string{"/"}}, map[string]string{
		"/":           "contains",
		"/var":        "contains",
		"/etc":        "is /etc, a system folder",
		"//etc/./":    "is /etc",
		"/etc/passwd": "is inside /etc",
		"/dev/null":   "is inside /dev",
		"innocent":    "is /etc",
		"etc":         "",
	})
}

func TestHomeIsDeniedButNotItsProjects(t *testing.T) {
	layout(t, "people/me/project/.docker", "people/me/.ssh/keys", "people/me/.sshfs", "people/me/.config/editor",
		"people/me/.local/state/warmpool/saved", "people/me/dotfiles/aws", "people/me/.aws -> dotfiles/aws",
		"people/me/project/keys -> ../.ssh")
	judge(t, Policy{}, map[string]string{
		"people":                                "contains",
		"people/me":                             "a home folder",
		"people/me/project/..":                  "a home folder",
		"people/me/.ssh/keys":                   "credentials",
		"people/me/project/keys":                "credentials",
		"people/me/.config":                     "credentials",
		"people/me/dotfiles":                    "credentials",
		"people/me/.local/state/warmpool/saved": "warmpool's own state",
		"people/me/project":                     "",
		"people/me/project/.docker":             "",
		"people/me/.sshfs":                      "",
		"people/me/.config/editor":              "",
	})
}

func TestOtherUsersHomesAreDenied(t *testing.T) {
	base := layout(t, "volume/homes/other/.ssh", "volume/homes/other/project", "home -> volume/homes")
	saved := homeParents
	t.Cleanup(func() { homeParents = saved })
	homeParents = []string{base + "/home"}
	judge(t, Policy{}, map[string]string{
		"volume":                  "where home folders are kept",
		"home/other":              "a home folder",
		"volume/homes/other/.ssh": "credentials",
		"home/other/project":      "",
	})
}

func TestOnlyPeopleHaveHomes(t *testing.T) {
	const passwd = "root:x:0:0::/root:/bin/sh\nwww:x:33:33::/var/www:/bin/false\nci:x:110:110::/var/lib/ci:/bin/sh\n" +
		"junk\n+::::::\nuser:x:1000:1000::/data/user/:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/false"
	if got, want := loginHomes(passwd, 110), []string{"/root", "/var/lib/ci", "/data/user"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestEnvironmentMovesDeniedPaths(t *testing.T) {
	base := layout(t, "state/other", "engine", "config")
	t.Setenv("XDG_STATE_HOME", base+"/state")
	t.Setenv("DOCKER_HOST", "unix://"+base+"/engine/api.sock")
	t.Setenv("DOCKER_CONFIG", base+"/config")
	judge(t, Policy{}, map[string]string{"state": "warmpool's own state", "engine": "socket", "config": "credentials", "state/other": ""})
}

func TestDeniedPathIsFoundUnderAnotherName(t *testing.T) {
	layout(t, "real", "alias -> real")
	must(t, errors.Join(os.WriteFile("token", nil, 0o600), os.Link("token", "second"), os.WriteFile("plain", nil, 0o600)))
	judge(t, Policy{DenyMounts: []string{"token", "alias/not/yet"}}, map[string]string{"second": "is token", "real": "contains alias/not/yet", "plain": ""})
}

func TestUnusableSourcesAreRefused(t *testing.T) {
	layout(t, "dangling -> missing", "loop -> loop")
	must(t, syscall.Mkfifo("fifo", 0o600))
	judge(t, Policy{}, map[string]string{"": "empty", "missing": "create it", "dangling": "create it", "loop": "links", "fifo": "socket, pipe or device"})
	if _, err := (Policy{}).CheckMount("missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v; want fs.ErrNotExist", err)
	}
}

func TestAllowListIsJudgedAfterSymlinks(t *testing.T) {
	layout(t, "data/sub", "database", "data/out -> ../database", "alias -> data")
	judge(t, Policy{AllowMounts: []string{"alias"}}, map[string]string{"data": "", "data/sub": "", "database": "--allow-mount", "data/out": "--allow-mount"})
}

func TestSourceResolvesAsTheKernelWould(t *testing.T) {
	base := layout(t, "a/b", "link -> a/b")
	for source, want := range map[string]string{"link": "/a/b", "link/..": "/a", base + "/link/../b/": "/a/b"} {
		if got, err := (Policy{}).CheckMount(source); got != base+want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", source, got, err, base+want)
		}
	}
}

func TestDenialCoversExactlyWhatIsAboveAndBelow(t *testing.T) {
	layout(t)
	paths := rapid.StringMatching(`(aa?/){1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		denied, source := paths.Draw(t, "denied"), paths.Draw(t, "source")
		if err := os.MkdirAll(source, 0o755); err != nil {
			t.Fatal(err)
		}
		_, err := Policy{DenyMounts: []string{denied}}.CheckMount(source)
		if related := strings.HasPrefix(denied, source) || strings.HasPrefix(source, denied); errors.Is(err, ErrRefused) != related {
			t.Fatalf("got %v; related: %v", err, related)
		}
	})
}
