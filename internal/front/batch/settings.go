package batch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/internal/service/api"
)

// settings is the key of that name in a result: all that can change a verdict,
// other than the job itself. Each result has its own, so that it stays true in
// a file that was copied, joined to another, or redirected from stdout.
type settings struct {
	// JobPool and JobImage are the job's own keys, which chose its pool.
	JobPool  string `json:"job_pool,omitzero"`
	JobImage string `json:"job_image,omitzero"`

	Image   string            `json:"image"`
	ImageID string            `json:"-"` // the result has it
	Flags   map[string]string `json:"flags,omitempty"`
	// Env names the variables, and EnvHash stands for their values. See [envHasher].
	Env     []string `json:"env,omitempty"`
	EnvSalt string   `json:"env_salt,omitzero"`
	EnvHash string   `json:"env_hash,omitzero"`
}

// impliedFlags are left out of a result, as are empty ones. They are part of the
// format, and stay as they are if a default changes.
var impliedFlags = map[string]string{
	"engine": "docker", "timeout": "1m0s", "max-output": "1048576", "keep": "head",
	"memory": "536870912", "cpus": "1", "pids-limit": "256",
	"network": "none", "workdir": "/workspace", "storage": "memory", "writable-root": "false",
	"home": "/home/warmpool", "use-entrypoint": "false",
}

// newSettings returns all but the salt and the hash.
func newSettings(target api.LeaseOptions, pool api.PoolSettings, defaults api.Command) settings {
	flags := map[string]string{}
	maps.Copy(flags, pool.Flags)
	for _, flag := range defaults.Flags() {
		flags[flag.Name] = cmp.Or(flag.Value, flags[flag.Name])
	}
	maps.DeleteFunc(flags, func(name, value string) bool { return value == impliedFlags[name] })
	return settings{
		JobPool: target.Pool, JobImage: target.Image,
		Image: pool.Image, ImageID: pool.ImageID, Flags: flags, Env: slices.Sorted(maps.Keys(pool.Env)),
	}
}

func (s settings) target() api.LeaseOptions {
	return api.LeaseOptions{Pool: s.JobPool, Image: s.JobImage}
}

func (s settings) flag(name string) string {
	if value, ok := s.Flags[name]; ok {
		return value
	}
	return impliedFlags[name]
}

// changesSince describes how s differs from old. Both hashes must have one salt.
func (s settings) changesSince(old settings) (changes []string) {
	changed := func(what, was, is string) {
		changes = append(changes, fmt.Sprintf("%s was %s, and is %s", what, cmp.Or(was, "unset"), cmp.Or(is, "unset")))
	}
	if byID := s.ImageID != "" && old.ImageID != ""; byID && s.ImageID != old.ImageID || !byID && s.Image != old.Image {
		changed("the image", old.describeImage(), s.describeImage())
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.Flags)), maps.Keys(old.Flags))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if s.flag(name) != old.flag(name) {
			changed("--"+name, old.flag(name), s.flag(name))
		}
	}
	switch {
	case !slices.Equal(s.Env, old.Env):
		changed("-e (--env)", strings.Join(old.Env, ","), strings.Join(s.Env, ","))
	case s.EnvHash != old.EnvHash:
		changes = append(changes, "-e (--env) has another value for "+strings.Join(s.Env, " or "))
	}
	return changes
}

func (s settings) describeImage() string {
	if s.ImageID == "" {
		return s.Image
	}
	return fmt.Sprintf("%s (%.19s)", s.Image, s.ImageID)
}

// ChangedError means that new verdicts would not be comparable with those that
// the batch has.
type ChangedError struct {
	// Changes has a sentence for each setting.
	Changes []string
}

func (e *ChangedError) Error() string {
	return "the earlier results have other settings: " + strings.Join(e.Changes, "; ")
}
