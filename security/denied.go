package security

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// deniedPaths lists, by kind, what no mount may expose. A path starts at the
// root, at a home folder (~), or at the value of an environment variable ($).
var deniedPaths = []struct {
	what  string
	paths []string
}{
	{"a system folder", []string{
		"/etc", "/proc", "/sys", "/dev", "/boot", "/run", "/var/run", "$SystemRoot",
	}},
	{"where credentials are kept", []string{
		"~/.ssh", "~/.gnupg", "~/.aws", "~/.azure", "~/.kube", "~/.docker", "~/.oci",
		"~/.netrc", "~/.git-credentials", "~/.npmrc", "~/.pypirc", "~/.pgpass", "~/.vault-token",
		"~/.password-store", "~/.local/share/keyrings", "~/Library/Keychains",
		"~/.config/gcloud", "~/.config/gh", "~/.config/containers",
		"~/AppData/Roaming/gcloud", "~/AppData/Roaming/Microsoft/Credentials",
		"$XDG_CONFIG_HOME/gcloud", "$XDG_CONFIG_HOME/gh", "$XDG_CONFIG_HOME/containers",
		"$DOCKER_CONFIG", "$DOCKER_CERT_PATH", "$GNUPGHOME", "$SSH_AUTH_SOCK",
	}},
	{"where a container engine keeps its socket or data", []string{
		"/var/lib/docker", "/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet",
		"/var/lib/rancher", "/var/snap/docker", "/mnt/wsl/docker-desktop", "$ProgramData/Docker",
		"~/.local/share/docker", "~/.local/share/containers",
		"~/.colima", "~/.config/colima", "~/.lima", "~/.orbstack", "~/.rd",
		"~/Library/Containers/com.docker.docker",
		"$XDG_DATA_HOME/docker", "$XDG_DATA_HOME/containers",
		"$XDG_RUNTIME_DIR/docker.sock", "$XDG_RUNTIME_DIR/podman", "$DOCKER_HOST", "$CONTAINER_HOST",
	}},
	{"warmpool's own state", []string{
		"~/.local/state/warmpool", "$XDG_STATE_HOME/warmpool", "$WARMPOOL_STATE_DIR",
	}},
}

// homeParents are the folders in which every entry is someone's home.
var homeParents = []string{"/home", "/var/home", "/Users", "/mnt/c/Users", "$SystemDrive/Users"}

// mountRules returns the rules to judge source by.
func (p Policy) mountRules(source location) []mountRule {
	var rules []mountRule
	add := func(what string, allowBelow bool, paths []string) {
		for _, path := range paths {
			rules = append(rules, mountRule{path, what, allowBelow})
		}
	}
	homes, parents := homesNear(source), expand(homeParents, nil)
	for _, parent := range parents {
		if i := slices.IndexFunc(source, locate(parent)[0].same); i > 0 {
			homes = append(homes, source[i-1].path)
		}
	}
	add("a home folder", true, homes)
	add("where home folders are kept", true, parents)
	// macOS grafts /Users and /private from here, without being their parent.
	add("the system's data volume", true, expand([]string{"/System/Volumes/Data"}, nil))
	for _, kind := range deniedPaths {
		add(kind.what, false, expand(kind.paths, homes))
	}
	add("which the policy denies", false, p.DenyMounts)
	return rules
}

// expand turns entries of the tables above into paths, and leaves out those
// that mean nothing on this machine.
func expand(entries, homes []string) []string {
	var paths []string
	for _, entry := range entries {
		start, rest, _ := strings.Cut(entry, "/")
		bases := homes
		if start == "" {
			bases = []string{"/"}
		} else if name, ok := strings.CutPrefix(start, "$"); ok {
			value := strings.TrimPrefix(os.Getenv(name), "unix://")
			if value == "" {
				continue
			}
			bases = []string{value + "/"}
		}
		for _, base := range bases {
			if path := filepath.Join(base, rest); filepath.IsAbs(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// homesNear returns the homes of the caller and of root, and those of other
// accounts that lie above or below source. The others are compared as text:
// examining every home on the machine could wake an automounter for each.
func homesNear(source location) []string {
	homes := expand([]string{"$HOME", "$USERPROFILE", "/root", "/var/root"}, nil)
	if runtime.GOOS == "windows" {
		return homes
	}
	passwd, _ := os.ReadFile("/etc/passwd") // without it, homeParents still applies
	for _, home := range loginHomes(string(passwd), os.Getuid()) {
		a, b := home+"/", source[0].path+"/"
		if strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
			homes = append(homes, home)
		}
	}
	return homes
}

// loginHomes returns the homes in a passwd file that belong to people or to
// the account self. A service's home, such as /var/www, is an ordinary folder.
func loginHomes(passwd string, self int) []string {
	const firstPerson, nobody = 1000, 65534
	var homes []string
	for line := range strings.Lines(passwd) {
		fields := strings.Split(line, ":")
		if len(fields) != 7 || !strings.HasPrefix(fields[5], "/") {
			continue
		}
		uid, err := strconv.Atoi(fields[2])
		if err == nil && (uid == 0 || uid == self || uid >= firstPerson && uid != nobody) {
			homes = append(homes, filepath.Clean(fields[5]))
		}
	}
	return homes
}
