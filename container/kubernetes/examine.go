package kubernetes

import (
	"archive/tar"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// Examine implements driver.Examiner, with a pod of its own.
func (c *cluster) Examine(ctx context.Context, look func(driver.ImageFiles) error) error {
	id, err := c.Create(ctx, smallPlan(nil))
	if err != nil {
		return err
	}
	defer c.discard(ctx, id)
	return look(imageFiles{c, id})
}

// imageFiles looks from a pod's relay, where no scratch space covers the image. The
// relay starts in the image's WORKDIR, which the cluster tells in no other way.
type imageFiles struct {
	*cluster
	pod string
}

func (f imageFiles) look(ctx context.Context, dir string) (workdir string, hasFiles bool, err error) {
	answer, err := f.probe(ctx, f.pod, wire.ProbeFiles, dir)
	if err != nil {
		return "", false, err
	}
	quoted, _, hasFiles := strings.Cut(answer, "\n")
	if workdir, err = strconv.Unquote(quoted); err != nil {
		return "", false, fmt.Errorf("the probe answered %.200q", answer)
	}
	return workdir, hasFiles, nil
}

func (f imageFiles) Workdir(ctx context.Context) (string, error) {
	workdir, _, err := f.look(ctx, "/")
	return workdir, err
}

func (f imageFiles) Volumes(ctx context.Context) (dirs []string, err error) {
	answer, err := f.probe(ctx, f.pod, wire.ProbeMounts)
	for line := range strings.Lines(answer) {
		if dir, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs, err
}

func (f imageFiles) Folder(ctx context.Context, dir string) (driver.Folder, error) {
	_, hasFiles, err := f.look(ctx, dir)
	return driver.Folder{HasFiles: hasFiles}, err
}

func (imageFiles) Lstat(context.Context, string) (*tar.Header, error) { return nil, nil } //nolint:nilnil // a cluster cannot tell

func (f imageFiles) Accounts(ctx context.Context, name string) ([]byte, error) {
	content, err := f.probe(ctx, f.pod, wire.ProbeUsers, name)
	return []byte(content), err
}

func (c *cluster) checkVacant(ctx context.Context, pod, dir string) error {
	if dir == "" || c.vacant.Load() {
		return nil
	}
	workdir, hasFiles, err := imageFiles{c, pod}.look(ctx, dir)
	if err == nil && (hasFiles || workdir != "/" && workdir != dir) {
		err = driver.ErrOccupied
	}
	c.vacant.Store(err == nil)
	return err
}
