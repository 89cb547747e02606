package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/versions"

	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// A user that the image lacks gets an /etc/passwd and an /etc/group that have it.
// Over a read-only root they are mounted from a volume, which stays for the next
// process with that image and user. A writable root gets copies, so that useradd
// can replace them.
const (
	accountsVolumePrefix = "warmpool-accounts-"
	labelAccounts        = driver.LabelPrefix + "accounts"
	// accountsLifetime is when a prune takes such a volume. A container that has its files keeps them.
	accountsLifetime = 24 * time.Hour
)

// accountsVolume is empty if the plan needs none.
func accountsVolume(plan *driver.Plan) string {
	if plan.Entry.Name == "" || plan.WritableRoot {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %v", plan.Image.ID, plan.Image.Arch, plan.Account()))
	return fmt.Sprintf("%s%x", accountsVolumePrefix, sum[:12])
}

func accountsMount(name, target string) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: name, Target: target,
		VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: map[string]string{labelAccounts: "1"}},
	}
}

// mountAccounts fills the volume if there is none. If there is one without the files,
// Docker's start fails with an error that names it. Podman would make folders of them, so
// there each volume is looked into once.
func (c *conn) mountAccounts(ctx context.Context, plan *driver.Plan) (mounts []mount.Mount, err error) {
	name := accountsVolume(plan)
	if name == "" {
		return nil, nil
	}
	found, err := c.api.VolumeInspect(ctx, name)
	if filled, _ := c.filledAccounts.Load(name); errdefs.IsNotFound(err) || err == nil && c.podman && filled != found.CreatedAt {
		err = c.withAccounts(ctx, plan, func(string) (err error) {
			found, err = c.api.VolumeInspect(ctx, name)
			c.filledAccounts.Store(name, found.CreatedAt)
			return err
		})
	}
	for _, file := range accounts.Files {
		m := mount.Mount{Type: mount.TypeBind, Source: path.Join(found.Mountpoint, path.Base(file)), Target: file}
		if !c.podman && versions.GreaterThanOrEqualTo(c.api.ClientVersion(), "1.45") { // it can mount one file of a volume
			m = accountsMount(name, file)
			m.VolumeOptions.Subpath = path.Base(file)
		}
		m.ReadOnly = true
		mounts = append(mounts, m)
	}
	return mounts, c.explain(err)
}

// withAccounts is withProbe, with the plan's volume filled and in use.
func (c *conn) withAccounts(ctx context.Context, plan *driver.Plan, use func(probe string) error) error {
	name := accountsVolume(plan)
	if name == "" {
		return c.withProbe(ctx, plan.Image.ID, use)
	}
	const dir = "/.warmpool-accounts"
	return c.withProbe(ctx, plan.Image.ID, func(probe string) error {
		for _, file := range accounts.Files {
			err := c.publish(ctx, probe, path.Join(dir, path.Base(file)), 0o444, func() ([]byte, error) {
				content, err := imageFiles{c, probe}.Accounts(ctx, file)
				return plan.Account().AddTo(file, content), err
			})
			if err != nil {
				return fmt.Errorf("add the user to %s: %w", file, err)
			}
		}
		return use(probe)
	}, accountsMount(name, dir))
}

// copyAccounts is for a container that is yet to start.
func (c *conn) copyAccounts(ctx context.Context, id string, plan *driver.Plan) error {
	if plan.Entry.Name == "" || !plan.WritableRoot {
		return nil
	}
	var contents [][]byte
	for _, file := range accounts.Files {
		content, err := imageFiles{c, id}.Accounts(ctx, file)
		if err != nil {
			return err
		}
		contents = append(contents, plan.Account().AddTo(file, content))
	}
	return c.upload(ctx, id, "/", func(w *tar.Writer) (err error) {
		for i, content := range contents {
			err = cmp.Or(err, addFile(w, accounts.Files[i][1:], 0o644, content))
		}
		return err
	})
}
