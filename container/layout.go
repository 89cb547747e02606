package container

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
)

// layout is what a Spec and its image make of the user, the workdir and HOME.
type layout struct {
	account
	// workdir and Home have no link in them. homeName, if set, is how commands know the latter.
	workdir, homeName string
	// inner are the image's volumes inside those two, which an engine mounts in any case.
	inner []string
	// closed are the image's folders that keep the user from them.
	closed []string
	// folders is what the image has in those two, and in inner.
	folders map[string]driver.Folder
	// assumed means that the image was not looked at, so that the first container must
	// show the workdir to be empty. Most are, and to look adds a third to a cold start.
	assumed bool
}

// needsLook reports whether there is little hope in assuming.
func (s Spec) needsLook(image driver.Image) bool {
	return s.namesAccount() || s.Home != "" || s.WritableRoot || s.usesImageUser(image) || len(image.Volumes) > 0 ||
		s.Workdir == "" && isWorkdir(image.Workdir) || strings.Count(s.Workdir, "/") > 1
}

func isWorkdir(dir string) bool { return checkTarget("workdir", path.Clean(dir)) == nil }

// assumeLayout is for a Spec that needs no look.
func (s Spec) assumeLayout(ctx context.Context, image driver.Image) (layout, error) {
	a, err := s.chooseAccount(ctx, image, nil)
	return layout{account: a, workdir: cmp.Or(s.Workdir, DefaultWorkdir), assumed: true}, err
}

func (s Spec) examineLayout(ctx context.Context, image driver.Image, engine driver.Examiner) (l layout, err error) {
	err = engine.Examine(ctx, func(files driver.ImageFiles) (err error) {
		if l.account, err = s.chooseAccount(ctx, image, files); err != nil {
			return err
		}
		if l.workdir = s.Workdir; l.workdir == "" {
			if l.workdir, err = files.Workdir(ctx); err != nil {
				return err
			} else if l.workdir = path.Clean(l.workdir); !isWorkdir(l.workdir) {
				l.workdir = DefaultWorkdir
			}
		}
		l.homeName = l.Home
		if l.workdir, err = s.follow(ctx, files, &l, l.workdir); err != nil {
			return err
		} else if l.Home, err = s.follow(ctx, files, &l, l.Home); err != nil {
			return err
		}
		found, err := files.Volumes(ctx)
		if err != nil {
			return err
		}
		for _, dir := range slices.Concat(image.Volumes, slices.Sorted(slices.Values(found))) {
			if dir != l.workdir && dir != l.Home && (paths.Within(dir, l.workdir) || paths.Within(dir, l.Home)) && !s.mounted(dir) {
				l.inner = append(l.inner, dir)
			}
		}
		l.folders = map[string]driver.Folder{}
		for _, dir := range append([]string{l.workdir, l.Home}, l.inner...) {
			if _, known := l.folders[dir]; known || s.mounted(dir) || dir == DefaultHome && dir != l.workdir {
				continue
			}
			if l.folders[dir], err = files.Folder(ctx, dir); err != nil {
				return fmt.Errorf("look at %s: %w", dir, err)
			}
		}
		return nil
	})
	if err != nil {
		return l, fmt.Errorf("image %s: %w", s.Image, err)
	}
	return l, nil
}

// follow returns dir with no link in it, and adds to l.closed the first folder on the way
// that the user may not enter.
func (s Spec) follow(ctx context.Context, files driver.ImageFiles, l *layout, dir string) (string, error) {
	if dir == DefaultHome || dir == DefaultWorkdir {
		return dir, nil
	}
	const maxLinks = 40
	at, rest, closed := "/", strings.Split(dir[1:], "/"), ""
	for links := 0; len(rest) > 0 && !s.mounted(path.Join(at, rest[0])); {
		found, err := files.Lstat(ctx, path.Join(at, rest[0]))
		if err != nil {
			return "", fmt.Errorf("look at %s: %w", dir, err)
		} else if found == nil {
			break
		}
		if found.Typeflag == tar.TypeSymlink {
			if links++; links > maxLinks {
				return "", fmt.Errorf("look at %s: %w", dir, syscall.ELOOP)
			}
			at, rest, closed = "/", append(strings.Split(strings.TrimPrefix(found.Linkname, "/"), "/"), rest[1:]...), ""
			continue
		}
		if at, rest = path.Join(at, rest[0]), rest[1:]; closed == "" && len(rest) > 0 && !l.mayEnter(found) && !slices.Contains(s.CapAdd, "DAC_OVERRIDE") {
			closed = at
		}
	}
	resolved := path.Join(at, path.Join(rest...))
	if closed != "" && !slices.Contains(l.closed, closed) {
		l.closed = append(l.closed, closed)
	}
	return resolved, checkTarget(dir+" is a link, and", resolved)
}

func (a account) mayEnter(dir *tar.Header) bool {
	switch {
	case dir.Uid == a.UID:
		return dir.Mode&0o100 != 0
	case dir.Gid == a.GID || slices.Contains(a.Groups, dir.Gid):
		return dir.Mode&0o010 != 0
	}
	return dir.Mode&0o001 != 0
}

// inPlace reports whether commands work on the image's own dir, with no scratch space over it.
func (l layout) inPlace(s Spec, dir string) bool {
	rootsHome := dir == "/root" && l.Home == dir
	return s.WritableRoot && l.UID == 0 && (l.folders[dir].HasFiles || rootsHome) && !slices.Contains(l.inner, dir)
}
