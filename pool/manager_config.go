package pool

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/workspace"
)

// DefaultPool is the name of the pool that is used when none is named.
const DefaultPool = "default"

// ManagerConfig describes a [Manager]. A zero limit or duration means its
// default and a negative one no limit.
type ManagerConfig struct {
	// Pools are the named pools. [DefaultPool] is added, as a zero Config, if it
	// is missing. With a StateDir, a Spec defaults to disk storage and 2 GiB.
	Pools map[string]Config
	// AllowImages lists the images for which a pool is made on demand, as
	// patterns of [security.Policy]. Such a pool is like the default one, but
	// has no minimum. Empty allows none.
	AllowImages []string
	// MaxSize bounds the containers of all pools and workspaces together. A
	// pool's own MaxSize does not count the workspaces made from it, and
	// defaults to this. The default is the default pool's size.
	MaxSize int

	// StateDir holds the workspaces' saved files. One process at a time can use
	// it. Without it, a Manager has pools only.
	StateDir string
	// SharedState lets several processes that all set it use one StateDir. Each
	// workspace then belongs to the first that acts on it, until its Manager closes
	// and stops it. The folder is opened at its first use.
	SharedState bool
	// Ephemeral makes every workspace [WorkspaceOptions.Temporary].
	Ephemeral bool
	// MaxWorkspaces bounds the workspaces, running or not. The default is 1,000.
	MaxWorkspaces int
	// MaxSnapshots bounds the snapshots. The default is 10,000.
	MaxSnapshots int
	// MaxSavedBytes bounds each one's files, before compression. The default is 8 GiB.
	// It is also the default WorkdirSize of a pool with disk storage.
	MaxSavedBytes int64
	// Retention removes a stopped workspace that was not used for so long.
	// The default is no limit.
	Retention time.Duration

	// IdleTimeout and MaxLifetime are the defaults for [WorkspaceOptions].
	// Their own defaults are 15 minutes and 24 hours.
	IdleTimeout, MaxLifetime time.Duration
	// A changed workspace is saved once it has had no call for QuietTime, and
	// every CheckpointInterval in any case. The defaults are 5 seconds and 2 minutes.
	QuietTime, CheckpointInterval time.Duration

	// Logger receives the events of the manager and of all its pools.
	Logger zerolog.Logger
}

// WorkspaceOptions describe a workspace. A zero field means the default, or for
// one that exists no change.
type WorkspaceOptions struct {
	// Pool names the pool that it takes containers from, or Image asks for one
	// on demand. With neither, it is the snapshot's or else the default pool.
	Pool, Image string
	// From names a snapshot whose files and environment it starts with.
	From string
	// Import is a tar archive whose files it starts with instead: one from
	// [Workspace.Export], or one of any folder, which becomes the workdir. The
	// workspace must be new.
	Import io.Reader
	// Env is set for its commands, over the pool's. It is stored in the state folder.
	Env map[string]string
	// IdleTimeout stops it after so long with no call in progress, and no process
	// that computes or prints. MaxLifetime stops it so long after each start.
	IdleTimeout, MaxLifetime time.Duration
	// Temporary removes it, with its files, when the Manager closes. If the process
	// dies instead, its container ends by itself and the next prune gets the rest.
	// If the StateDir is gone by then, [Prune] must be given its path.
	Temporary bool
}

func (c ManagerConfig) withDefaults() (ManagerConfig, error) {
	c.MaxWorkspaces = cmp.Or(c.MaxWorkspaces, 1000)
	c.MaxSnapshots = cmp.Or(c.MaxSnapshots, 10_000)
	c.MaxSavedBytes = cmp.Or(c.MaxSavedBytes, container.DefaultDiskSize)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 15*time.Minute)
	c.MaxLifetime = cmp.Or(c.MaxLifetime, 24*time.Hour)
	c.QuietTime = cmp.Or(c.QuietTime, 5*time.Second)
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, 2*time.Minute)

	pools := map[string]Config{DefaultPool: {}}
	maps.Copy(pools, c.Pools)
	for name, config := range pools {
		if err := workspace.CheckName("pool", name); err != nil {
			return c, err
		}
		if c.StateDir != "" {
			config.Spec.Storage = cmp.Or(config.Spec.Storage, container.StorageDisk)
			config.Spec.Memory = cmp.Or(config.Spec.Memory, 2<<30)
			if !slices.Contains(config.Policy.DenyMounts, c.StateDir) { // as it does in what Pool.Config returns
				config.Policy.DenyMounts = append([]string{c.StateDir}, config.Policy.DenyMounts...)
			}
		}
		if config.Spec.Storage == container.StorageDisk && c.MaxSavedBytes != container.DefaultDiskSize {
			config.Spec.WorkdirSize = cmp.Or(config.Spec.WorkdirSize, c.MaxSavedBytes)
		}
		pools[name] = config
	}
	if c.Pools = pools; c.MaxSize > 0 && c.MaxSize < len(pools) {
		return c, fmt.Errorf("max size %d is below the number of pools, %d", c.MaxSize, len(pools))
	}
	return c, nil
}

func (c ManagerConfig) workspaces() workspace.Config {
	return workspace.Config{StateDir: c.StateDir, Shared: c.SharedState, Limits: c.limits(), Logger: c.Logger}
}

func (c ManagerConfig) limits() workspace.Limits {
	return workspace.Limits{
		MaxWorkspaces: c.MaxWorkspaces, MaxSnapshots: c.MaxSnapshots, MaxSavedBytes: c.MaxSavedBytes,
		Retention: c.Retention, IdleTimeout: c.IdleTimeout, MaxLifetime: c.MaxLifetime,
		QuietTime: c.QuietTime, CheckpointInterval: c.CheckpointInterval,
	}
}
