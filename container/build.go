package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/build"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/security"
)

// Build makes the image of [Spec.Dockerfile] and [Spec.Setup] unless the engine has
// it, and returns its name. [Prepare] does that too, so Build is for doing it early.
func Build(ctx context.Context, engine Engine, spec Spec, opts Options) (image string, err error) {
	if spec, err = spec.normalized(opts.Policy); err != nil {
		return "", err
	}
	d, err := engine.Open(ctx)
	if err != nil {
		return "", err
	}
	defer d.Close()
	spec, err = buildImage(ctx, d, spec, opts, engine)
	return spec.Image, err
}

func (s Spec) checkImage(policy security.Policy) error {
	switch {
	case s.Dockerfile == "" && (s.BuildDir+s.BuildTarget != "" || len(s.BuildArgs) > 0):
		return errors.New("a build's folder, arguments and target need --dockerfile")
	case s.Dockerfile == "":
		return policy.CheckImage(s.Image)
	case s.Image != "":
		return fmt.Errorf("give the image %.100q or the Dockerfile %s, not both", s.Image, s.Dockerfile)
	}
	return nil
}

// buildImage returns s with the built image as its own.
func buildImage(ctx context.Context, d driver.Driver, s Spec, opts Options, engine Engine) (_ Spec, err error) {
	if s.Dockerfile == "" && len(s.Setup) == 0 {
		return s, nil
	}
	builder, ok := d.(driver.Builder)
	if !ok {
		return s, fmt.Errorf("%w: the %s engine builds no image, so it takes no --setup or --dockerfile: build one elsewhere, push it, and pass --image",
			security.ErrRefused, d.Info().Name)
	}
	if s.Dockerfile != "" {
		file := build.Dockerfile{Path: s.Dockerfile, Dir: s.BuildDir, Args: s.BuildArgs, Target: s.BuildTarget, Platform: s.Platform, Pull: string(s.Pull)}
		if s.Image, err = file.Build(ctx, builder, opts.BuildOutput); err != nil {
			return s, err
		}
	}
	if len(s.Setup) > 0 {
		s.Image, err = runSetup(ctx, engine, s, opts)
	}
	return s, err
}

// runSetup has a connection of its own, since a driver is for one image. The
// container is a guest's like any other, so it ends if this process dies.
func runSetup(ctx context.Context, engine Engine, s Spec, opts Options) (tag string, err error) {
	d, err := engine.Open(ctx)
	if err != nil {
		return "", err
	}
	b := new(sandbox.Blueprint)
	template := sandbox.NewTemplate(d, b, opts.Logger)
	defer template.Close()
	base, err := d.Prepare(ctx, imageRequest(s, opts))
	if err != nil {
		return "", err
	}
	*b = setupBlueprint(base, s.AllowMissing)
	builder := d.(driver.Builder)
	tag = build.Tag("setup", base.ID, base.Arch, s.Platform, s.Setup)
	return tag, build.Once(ctx, builder, tag, opts.BuildOutput, func(log io.Writer) error {
		started, err := template.Start(ctx)
		if err != nil {
			return err
		}
		c := (*Container)(started)
		defer c.Close()
		before, err := listFiles(ctx, c, base.Volumes)
		if err != nil {
			return err
		}
		for _, script := range s.Setup {
			fmt.Fprintf(log, "+ %s\n", strings.TrimSpace(script))
			cmd := Shell(script)
			cmd.Stdout, cmd.MergeStderr, cmd.Timeout = log, true, -1
			if res, err := c.Exec(ctx, cmd); err != nil {
				return fmt.Errorf("--setup %.200q: %w", script, err)
			} else if res.Status != StatusOK {
				return fmt.Errorf("--setup %.200q exited with code %d", script, res.ExitCode)
			}
		}
		if err := c.KillAll(ctx); err != nil {
			return err
		}
		after, err := listFiles(ctx, c, base.Volumes)
		for _, name := range slices.Sorted(maps.Keys(after)) {
			if !after[name].Equal(before[name]) {
				return fmt.Errorf("--setup wrote %s, which an image cannot keep, since it is in a VOLUME: write it elsewhere, or remove it in that command", name)
			}
		}
		if err != nil {
			return err
		}
		return builder.Commit(ctx, c.ID(), base, tag)
	})
}

// listFiles returns when each file below dirs was modified.
func listFiles(ctx context.Context, c *Container, dirs []string) (map[string]time.Time, error) {
	files := map[string]time.Time{}
	for dirs = slices.Clone(dirs); len(dirs) > 0; dirs = dirs[1:] {
		entries, err := c.ReadDir(ctx, dirs[0])
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := path.Join(dirs[0], entry.Name()); entry.IsDir() {
				dirs = append(dirs, name)
			} else if info, err := entry.Info(); err == nil {
				files[name] = info.ModTime()
			}
		}
	}
	return files, nil
}

// setupBlueprint is like a RUN of a Dockerfile: no limits, and no scratch space.
func setupBlueprint(base driver.Image, allowMissing []string) (b sandbox.Blueprint) {
	capabilities := append([]string{"KILL", "SETFCAP", "SYS_CHROOT"}, rootCapabilities...)
	b.Plan = driver.Plan{Image: base, Network: true, WritableRoot: true, CapAdd: capabilities, ForCommit: true}
	b.Want = security.Boundary{Isolated: true, Capabilities: capabilities, NoNewPrivileges: true, Seccomp: true, Network: true}
	b.AllowMissing = allowMissing
	b.Setup.EnvDefaults = map[string]string{"PATH": defaultEnv("", 0)["PATH"], "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"}
	return b
}
