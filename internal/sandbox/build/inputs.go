package build

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

const maxDockerfile = 1 << 20

// inputs is what a build is made from.
type inputs struct {
	// own stands for the Dockerfile, the flags and the files.
	own string
	// bases has the id of each image that it names, or nothing if the engine lacks it.
	bases []string
	// unknown means that an image's name depends on more than is read here.
	unknown bool
}

func (d Dockerfile) readInputs(ctx context.Context, engine driver.Builder) (in inputs, err error) {
	f, err := os.Open(d.Path)
	if err != nil {
		return in, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxDockerfile+1))
	if err != nil {
		return in, err
	} else if len(content) > maxDockerfile {
		return in, fmt.Errorf("%s is over the limit of 1 MiB", d.Path)
	}
	text, files := string(content), ""
	refs, known := baseImages(text, d.Args)
	copies := readsContext.MatchString(text)
	for _, ref := range refs {
		base, err := engine.FindImage(ctx, ref)
		if errors.Is(err, driver.ErrUnavailable) { // any other means that it names no image
			return in, err
		} else if err == nil && base.ID == "" && d.Pull == "never" {
			return in, fmt.Errorf("the image %s is not on the engine, and --pull is never", ref)
		}
		in.bases, copies = append(in.bases, base.ID), copies || base.ID == "" || base.OnBuild
	}
	if copies {
		files, err = d.hashContext(ctx)
	}
	in.own, in.unknown = Tag(text, files, d.Args, d.Target, d.Platform), !known
	return in, err
}

// readsContext may match too much, which only costs the time to read it.
var readsContext = regexp.MustCompile(`(?i)\b(COPY|ADD)\b|--mount`)

// hashContext covers the names, modes and contents of the files that the build is sent.
func (d Dockerfile) hashContext(ctx context.Context) (string, error) {
	patterns, err := d.ignoredPatterns()
	if err != nil {
		return "", err
	}
	ignored, err := patternmatcher.New(patterns)
	if err != nil {
		return "", fmt.Errorf(".dockerignore: %w", err)
	}
	sum, dir := sha256.New(), os.DirFS(d.Dir)
	err = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if skip, _ := ignored.MatchesOrParentMatches(name); skip && name != "." { // New has checked the patterns
			if entry.IsDir() && (err != nil || !ignored.Exclusions()) {
				return fs.SkipDir
			}
			return nil
		} else if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		content, err := hashFile(dir, name, entry)
		fmt.Fprintf(sum, "%q %s\n", name, content)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("read %s: %w", d.Dir, err)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

func hashFile(dir fs.FS, name string, entry fs.DirEntry) (string, error) {
	info, err := entry.Info()
	switch {
	case err != nil:
		return "", err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := fs.ReadLink(dir, name)
		return fmt.Sprintf("%q", target), err
	case !info.Mode().IsRegular():
		return info.Mode().String(), nil
	}
	f, err := dir.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return fmt.Sprintf("%v %x", info.Mode(), sum.Sum(nil)), err
}

// ignoredPatterns returns none where the tools differ on which file holds them: to hash
// too much costs a build, and to hash too little would give a stale image.
func (d Dockerfile) ignoredPatterns() ([]string, error) {
	for _, other := range []string{d.Path + ".dockerignore", d.Path + ".containerignore", filepath.Join(d.Dir, ".containerignore")} {
		if _, err := os.Stat(other); err == nil {
			return nil, nil
		}
	}
	f, err := os.Open(filepath.Join(d.Dir, ".dockerignore"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return ignorefile.ReadAll(f)
}
