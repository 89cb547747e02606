package build

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Dockerfile is a build by the user's own tool. Its fields are those of container.Spec.
type Dockerfile struct {
	Path, Dir        string
	Args             map[string]string
	Target, Platform string
	Pull             string
}

// Build returns the image's tag. output may be nil.
func (d Dockerfile) Build(ctx context.Context, engine driver.Builder, output io.Writer) (tag string, err error) {
	if info, err := os.Stat(d.Path); err == nil && info.IsDir() {
		d.Path = filepath.Join(d.Path, "Dockerfile")
	}
	// Absolute, so that the tool takes neither for a flag, a URL or stdin.
	file, fileErr := filepath.Abs(d.Path)
	dir, dirErr := filepath.Abs(cmp.Or(d.Dir, filepath.Dir(d.Path)))
	if err := cmp.Or(fileErr, dirErr); err != nil {
		return "", err
	}
	d.Path, d.Dir = file, dir
	err = inTurn(ctx, Tag(d.Path, d.Args, d.Target), output, func() error {
		before, err := d.readInputs(ctx, engine)
		if err != nil {
			return fmt.Errorf("--dockerfile: %w", err)
		}
		tag = Tag("dockerfile", before.own, before.bases)
		if found, err := engine.FindImage(ctx, tag); found.ID != "" && d.Pull != "always" && !before.unknown || err != nil {
			return err
		}
		draft := driver.BuiltRepository + ":draft-" + uuid.NewString()
		if err := logged(ctx, output, func(log io.Writer) error { return d.run(ctx, engine, draft, log) }); err != nil {
			return err
		}
		// The build may have pulled a base. If a file has changed meanwhile, no later call may find the image.
		after, err := d.readInputs(ctx, engine)
		if tag = Tag("dockerfile", after.own, after.bases); err != nil || after.own != before.own {
			tag = Tag(draft)
		}
		ctx, cancel := driver.CleanupContext(ctx)
		defer cancel()
		defer engine.UntagImage(ctx, draft) //nolint:errcheck // then a prune does
		if before.unknown {                 // only the tool's own cache can tell whether it is the same image
			built, err := engine.FindImage(ctx, draft)
			if err != nil {
				return err
			}
			tag = Tag(built.ID)
		}
		return engine.TagImage(ctx, draft, tag)
	})
	return tag, err
}

func (d Dockerfile) run(ctx context.Context, engine driver.Builder, tag string, log io.Writer) error {
	args, env := engine.BuildCommand()
	args = append(args, "--force-rm", "--tag="+tag, "--file="+d.Path)
	for _, name := range slices.Sorted(maps.Keys(d.Args)) {
		args = append(args, "--build-arg="+name+"="+d.Args[name])
	}
	for flag, value := range map[string]string{"--target=": d.Target, "--platform=": d.Platform} {
		if value != "" {
			args = append(args, flag+value)
		}
	}
	if d.Pull == "always" {
		args = append(args, "--pull")
	}
	cmd := exec.CommandContext(ctx, args[0], append(args[1:], d.Dir)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), log, log, time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("--dockerfile %s: %s build: %s", d.Path, args[0], strings.TrimPrefix(err.Error(), "exec: "))
	}
	return nil
}
