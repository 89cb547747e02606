package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// tutorialBlock matches a fenced block, with the name of the file that the reader is to save it as.
var tutorialBlock = regexp.MustCompile("(?s)(?:Save this as `([^`]+)`:\n\n)?```(\\w+)\n(.*?)```")

// followTutorial does what a page says, in an empty folder. A console block has
// commands, each followed by its stdout. A block of sh is a server.
func followTutorial(t *testing.T, page string, environ ...string) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	dir := t.TempDir()
	environ = append(environ, "PATH="+filepath.Dir(cliBinary(t))+":"+os.Getenv("PATH"), "WARMPOOL_IMAGE="+debian, "WARMPOOL_STATE_DIR="+newStateDir(t))
	command := func(line string) *exec.Cmd {
		cmd := exec.Command("bash", "-o", "pipefail", "-c", line)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), environ...)
		return cmd
	}
	ran := 0
	for _, block := range tutorialBlock.FindAllStringSubmatch(readHostFile(t, "../docs/tutorials/"+page), -1) {
		switch name, language, text := block[1], block[2], block[3]; {
		case name != "":
			writeHostFile(t, filepath.Join(dir, name), text, 0o644)
		case language == "sh":
			server := startLiveCLI(t, command("exec "+text))
			server.stdout.await(t, "\n", 1)
			defer func() {
				check(t, server.Process.Signal(syscall.SIGTERM))
				server.finish(t, 0)
			}()
		case language == "console":
			for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
				line, want, _ := strings.Cut(step, "\n")
				var stderr bytes.Buffer
				cmd := command(line)
				cmd.Stderr = &stderr
				if got, err := cmd.Output(); err != nil || strings.TrimSpace(string(got)) != strings.TrimSpace(want) {
					t.Fatalf("%s: %v\n%s%s\nwant %s", line, err, got, &stderr, want)
				}
				ran++
			}
		}
	}
	if ran == 0 {
		t.Error("the page has no command")
	}
}

func TestTutorialOnGrading(t *testing.T)    { followTutorial(t, "grade.md") }
func TestTutorialOnWorkspaces(t *testing.T) { followTutorial(t, "workspace.md") }

// It gets the last commit of this clone, and not the files as they are now.
func TestTutorialOnEmbedding(t *testing.T) {
	clone, err := filepath.Abs("..")
	check(t, err)
	followTutorial(t, "embed.md", "GOPRIVATE=github.com/warmpool", "GOFLAGS=", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+clone+".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/warmpool/warmpool")
}
