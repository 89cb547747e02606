package container

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/security"
)

// Template is a [Spec] that has passed the policy, with its image pinned. It
// makes identical containers, and is safe for concurrent use.
type Template struct {
	sandbox *sandbox.Template
	info    Info
}

// Prepare checks spec, connects to the engine, and pulls or builds the image if need be.
// A refusal comes before any container is made. ctx covers only this call.
func Prepare(ctx context.Context, engine Engine, spec Spec, opts Options) (*Template, error) {
	spec, err := spec.normalized(opts.Policy)
	if err != nil {
		return nil, err
	}
	d, err := engine.Open(ctx)
	if err != nil {
		return nil, err
	}
	t, err := prepare(ctx, d, spec, opts, engine)
	if err != nil {
		d.Close()
	}
	return t, err
}

func prepare(ctx context.Context, d driver.Driver, spec Spec, opts Options, open Engine) (*Template, error) {
	engine := d.Info()
	if engine.Remote && len(spec.Mounts) > 0 {
		return nil, fmt.Errorf("%w: the engine at %s is on another machine, where a mount cannot be checked: copy the files in instead",
			security.ErrRefused, engine.Endpoint)
	}
	policy := opts.Policy
	policy.DenyMounts = slices.Concat(policy.DenyMounts, engine.Private)
	if err := resolveMounts(spec.Mounts, policy); err != nil {
		return nil, err
	}

	if engine.Cluster && spec.UseEntrypoint {
		return nil, fmt.Errorf("%w: a cluster does not tell an image's ENTRYPOINT: put it before each command instead", security.ErrRefused)
	}
	spec, err := buildImage(ctx, d, spec, opts, open)
	if err != nil {
		return nil, err
	}
	image, err := d.Prepare(ctx, imageRequest(spec, opts))
	if err != nil {
		return nil, err
	}
	plan := func(ctx context.Context, look bool) (b *sandbox.Blueprint, err error) {
		if b, err = planContainers(ctx, d, spec, image, look); err == nil {
			b.Image, b.Policy, b.Setup.PreloadOptional = spec.Image, policy, opts.PreloadOptional
		}
		return b, err
	}
	b, err := plan(ctx, spec.needsLook(image))
	if err != nil {
		return nil, err
	}
	b.Revise = func(ctx context.Context) (*sandbox.Blueprint, error) { return plan(ctx, true) }
	return &Template{sandbox: sandbox.NewTemplate(d, b, opts.Logger), info: Info{
		Engine: engine.Name, Version: engine.Version, Endpoint: engine.Endpoint, Cluster: engine.Cluster, CPUs: engine.CPUs, Memory: engine.Memory,
		ImageID: image.ID, Platform: path.Join(image.OS, image.Arch), Spec: spec,
		Entrypoint: image.Entrypoint, Cmd: image.Cmd, Healthcheck: image.Healthcheck,
	}}, nil
}

func imageRequest(spec Spec, opts Options) driver.ImageRequest {
	req := driver.ImageRequest{Ref: spec.Image, Platform: spec.Platform, Pull: string(spec.Pull), OnPull: func(current, total int64) {
		if opts.OnPull != nil {
			opts.OnPull(PullProgress{Image: spec.Image, Current: current, Total: total})
		}
	}}
	if driver.IsBuilt(spec.Image) { // no registry has it, and a stranger could put one there
		req.Pull = string(PullNever)
	}
	return req
}

func planContainers(ctx context.Context, d driver.Driver, spec Spec, image driver.Image, look bool) (*sandbox.Blueprint, error) {
	if d.Info().Bare {
		return bareBlueprint(spec, d.Info())
	}
	var l layout
	var err error
	if examiner, ok := d.(driver.Examiner); ok && look {
		l, err = spec.examineLayout(ctx, image, examiner)
	} else {
		l, err = spec.assumeLayout(ctx, image)
	}
	if err != nil {
		return nil, err
	}
	return newBlueprint(spec, l, image, d.Info())
}

// Info describes the engine and the image. Its maps and slices must not be changed.
func (t *Template) Info() Info {
	info, b := t.info, t.sandbox.Blueprint()
	info.ImageID = cmp.Or(info.ImageID, t.sandbox.Driver().Info().ImageID)
	info.Spec.User, info.Spec.Workdir, info.Spec.Home = b.User, cmp.Or(b.Setup.Workdir, DefaultWorkdir), b.Setup.Home
	return info
}

// Start returns a running container whose boundary has been measured. If that
// is less than the Spec asks for, the error is a *[security.BoundaryError].
// Nothing is left behind on any error. ctx covers only this call.
func (t *Template) Start(ctx context.Context) (*Container, error) {
	c, err := t.sandbox.Start(ctx)
	return (*Container)(c), err
}

// Close removes the containers that an outage left, and ends the connection to
// the engine. Close the containers first.
func (t *Template) Close() error { return t.sandbox.Close() }

// Pruned counts what [Prune] removed.
type Pruned struct {
	Containers, Volumes int
}

// Prune removes what hosts that died have left on an engine: containers that
// exited or were long left unstarted, and warmpool's unused volumes. It never
// touches a running container, so it is safe beside live hosts.
func Prune(ctx context.Context, engine Engine) (Pruned, error) {
	d, err := engine.Open(ctx)
	if err != nil {
		return Pruned{}, err
	}
	defer d.Close()
	pruned, err := d.Prune(ctx)
	return Pruned(pruned), err
}
