package integration

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
)

//go:embed testdata/image_probes.txt
var imageProbes string

// Each probe must give the same as under `docker exec`, or be in the docs' table of
// differences. A row there that starts with "With" holds only where the image has no user of its own.
func TestImagesBehaveAsUnderDocker(t *testing.T) {
	notOnCluster(t, "Docker as the reference")
	t.Parallel()
	page, err := os.ReadFile("../docs/guides/images.md")
	check(t, err)
	var names, scripts []string
	for line := range strings.Lines(imageProbes) {
		if name, script, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			names, scripts = append(names, name), append(scripts, script)
		}
	}
	runAll := append([]string{"/bin/sh", "-c", `for probe; do /bin/sh -c "$probe" 2>/dev/null; echo "exit $?#"; done`, "sh"}, scripts...)

	const tree = "mkdir -p src/lib && echo a > src/a && echo b > src/lib/b && ln src/a hard && ln -s src/a link && chmod 755 src/a"
	for shape, tt := range map[string]struct {
		base         string
		instructions []string
		hasUser      bool
	}{
		"plain":                  {debian, []string{`ENV FROM_IMAGE=1 EMPTY= SPACED="a  b"`}, false},
		"no accounts":            {busybox, []string{"ENV FROM_IMAGE=1"}, false},
		"root's checkout":        {debian, []string{"WORKDIR /testbed", "RUN " + tree + " && head -c 1100000 /dev/zero > big && git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"}, false},
		"a user with groups":     {debian, []string{"RUN useradd -m -G audio,video dev && install -d -o dev /app", "USER dev", "WORKDIR /app", "RUN " + tree}, true},
		"a workdir in HOME":      {busybox, []string{addDev, "USER dev:audio", "WORKDIR /home/dev/src/app", "RUN " + tree}, true},
		"entrypoint and volume":  {busybox, []string{addDev + " && mkdir /data && echo kept > /data/f", "VOLUME /data", "USER 1001", "ENV HOME=/home/dev/src", "WORKDIR /home/dev/src", `ENTRYPOINT ["env", "VIA_ENTRYPOINT=yes"]`}, true},
		"a uid that has no name": {debian, []string{"USER 4321", "WORKDIR /usr/share/git-core"}, false},
	} {
		t.Run(shape, func(t *testing.T) {
			image := imageWith(t, tt.base, tt.instructions...)
			ours := strings.SplitAfter(string(execute(t, newLease(t, container.Spec{Image: image}), container.Cmd{Args: runAll}).Stdout), "#\n")
			theirs := strings.SplitAfter(underDocker(t, image, runAll), "#\n")
			if len(names) < 40 || len(ours) != len(names)+1 || len(theirs) != len(ours) {
				t.Fatalf("%d probes gave %d and %d answers", len(names), len(ours)-1, len(theirs)-1)
			}
			for i, name := range names {
				row := regexp.MustCompile("(?m)^\\| (With )?.*`" + name + "`[^|]*\\|$").FindSubmatch(page)
				if ours[i] != theirs[i] && (row == nil || row[1] != nil && tt.hasUser) {
					t.Errorf("%s: %s\nwarmpool: %s\nDocker:   %s", name, scripts[i], ours[i], theirs[i])
				}
			}
		})
	}
}

// underDocker runs a command with `docker exec`, in a container that is confined as warmpool's are.
func underDocker(t *testing.T, image string, args []string) string {
	if engineKind(t) != "docker" {
		t.Skip("Docker is the reference")
	}
	found, err := engine.ImageInspect(t.Context(), image)
	check(t, err)
	run := []string{
		"run", "--detach", "--rm", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--network=none",
		fmt.Sprint("--memory=", container.DefaultMemory), "--cpus=1", "--tmpfs=/tmp:exec", "--entrypoint=sleep",
	}
	if found.Config.User == "" {
		run = append(run, "--user="+callerIDs())
	}
	id, err := exec.CommandContext(t.Context(), "docker", append(run, image, "300")...).Output()
	check(t, err)
	defer func() { check(t, removeOutside(t.Context(), strings.TrimSpace(string(id)))) }()
	out, err := exec.CommandContext(t.Context(), "docker", append([]string{"exec", strings.TrimSpace(string(id))}, args...)...).Output()
	check(t, err)
	return string(out)
}
