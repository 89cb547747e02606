package security

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// CheckMount judges a path on this machine as the source of a mount, and
// returns it absolute and with its symlinks resolved. Mount that path, not
// source. Paths are compared by whole components and by file identity, so
// another spelling of a denied folder is denied too.
//
// It refuses:
//   - a source that is missing (the error also matches [fs.ErrNotExist]) or is
//     neither a folder nor a regular file;
//   - with all above and below them: /etc, /proc, /sys, /dev, /boot, /run,
//     credentials such as ~/.ssh, the engines' sockets and data, warmpool's
//     default state folder, and DenyMounts;
//   - anyone's home folder and all above it, but not a project inside one;
//   - anything outside AllowMounts, if that is set.
//
// It does not search the source's contents, and it cannot stop someone who may
// write to a parent of the source from swapping it after the check.
func (p Policy) CheckMount(source string) (resolved string, err error) {
	if err := p.validateMounts(); err != nil {
		return "", err
	}
	if source == "" {
		return "", refuse("the mount source is empty; name a file or folder, as in -v ./data:/data")
	}
	resolved, err = resolve(source)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", refuse("cannot mount %q: %w; create it first, or correct the path", source, err)
	}
	if err != nil {
		return "", refuse("cannot mount %q: %w; name a path that this user can reach", source, err)
	}

	place := locate(resolved)
	for _, rule := range p.mountRules(place) {
		if why := rule.objection(place); why != "" {
			return "", refuse("cannot mount %q: %s; mount a project folder instead, or a copy of the files that you need", source, why)
		}
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return "", refuse("cannot mount %q: it is a socket, pipe or device, which would reach out of the container; mount a folder or a regular file", source)
	}
	allows := func(dir string) bool { return place.within(locate(dir)) }
	if len(p.AllowMounts) > 0 && !slices.ContainsFunc(p.AllowMounts, allows) {
		return "", refuse("cannot mount %q: it is not under the allow-list (%s); add it with --allow-mount %q", source, strings.Join(p.AllowMounts, ", "), resolved)
	}
	return resolved, nil
}

// mountRule denies a path and all above it.
type mountRule struct {
	path       string
	what       string // for the message: "a home folder"
	allowBelow bool
}

// objection says why r denies source, or returns "".
func (r mountRule) objection(source location) string {
	denied := locate(r.path)
	var relation string
	switch above, below := denied.within(source), source.within(denied); {
	case above && below:
		relation = "is"
	case above:
		relation = "contains"
	case below && !r.allowBelow:
		relation = "is inside"
	default:
		return ""
	}
	return "it " + relation + " " + r.path + ", " + r.what
}
