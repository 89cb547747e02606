package build

import (
	"io"
	"testing"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

type podman struct{ driver.Builder }

func (podman) BuildCommand() (args, env []string) { return []string{"podman", "build"}, nil }

func TestAMissingBuildToolIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := logged(t.Context(), nil, func(log io.Writer) error {
		return Dockerfile{Path: "/app/Dockerfile"}.run(t.Context(), podman{}, "draft", log)
	})
	const want = `--dockerfile /app/Dockerfile: podman build: "podman": executable file not found in $PATH`
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
