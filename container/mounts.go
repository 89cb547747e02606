package container

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/security"
)

// resolveMounts replaces each source by the path that the policy judged.
func resolveMounts(mounts []Mount, policy security.Policy) error {
	for i := range mounts {
		m := &mounts[i]
		m.Target = path.Clean(m.Target)
		if err := checkTarget("mount target", m.Target); err != nil {
			return err
		}
		if err := oneOf("relabel", m.Relabel, "", RelabelShared, RelabelPrivate); err != nil {
			return err
		}
		if slices.ContainsFunc(mounts[:i], func(other Mount) bool { return other.Target == m.Target }) {
			return fmt.Errorf("mount target %q is given twice", m.Target)
		}
		var err error
		if m.Source, err = policy.CheckMount(m.Source); err != nil {
			return err
		}
	}
	// A job could put a link in such a source's place, for the engine to follow.
	for _, outer := range mounts {
		for _, m := range mounts {
			if outer.Writable && m.Source != outer.Source && paths.Within(filepath.ToSlash(m.Source), filepath.ToSlash(outer.Source)) {
				return fmt.Errorf("%w: the mount source %s lies in the writable mount %s, so a job could replace it",
					security.ErrRefused, m.Source, outer.Source)
			}
		}
	}
	return nil
}
