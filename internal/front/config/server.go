package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
)

// defaultAllowedImages are those that a client may ask for, unless the operator lists others.
var defaultAllowedImages = []string{"python:*", "node:*", "alpine:*", "debian:*", "ubuntu:*"}

// CompatSandboxFusion is the one value of --compat.
const CompatSandboxFusion = "sandbox-fusion"

// privateAcquireTimeout runs only while the queue stands still, and outlasts several default commands.
const privateAcquireTimeout = 5 * time.Minute

// Server is what the flags and the config file say about a server.
type Server struct {
	Pool                    // what all pools have in common
	pools   map[string]Pool // the file's, complete
	Manager pool.ManagerConfig
	Access  Access

	file                             string
	Private, SharedState, StdinFlags bool
	MaxBuffered                      int64
	Grace                            time.Duration
	LogLevel, LogFormat, Compat      string
}

func (s *Server) AddTo(cmd *cobra.Command) {
	m := &s.Manager
	s.Grace, s.LogLevel, s.LogFormat = 10*time.Second, "info", "text"
	AddGroup(cmd, "Server", func(f *pflag.FlagSet) {
		f.StringVar(&s.file, "config", "", "read named pools, and defaults for these flags, from a YAML `FILE`")
		f.StringVar(&m.StateDir, "state-dir", "", "keep workspaces in `DIR` (default $WARMPOOL_STATE_DIR, or ~/.local/state/warmpool)")
		f.BoolVar(&s.Private, "private", false, "end when stdin does and leave nothing running; the socket and the state default to a temporary folder")
		f.BoolVar(&s.SharedState, "shared-state", false, "with --private, --state-dir defaults to the folder private within the default one, so workspaces last")
		f.BoolVar(&s.StdinFlags, "stdin-flags", false, "read more flags from stdin, as a JSON array of strings, which keeps their values out of ps")
		f.Var(OneOf(&s.Compat, CompatSandboxFusion), "compat", "also serve this program's POST /run_code, which RL trainers such as verl call")
		f.Var(sizeLimit(&s.MaxBuffered, "1g"), "max-buffered", "most memory for requests and results together, beyond which they wait or go to disk, or none")
		f.Var(TimeLimit(&s.Grace, "10s"), "shutdown-grace", "how long calls may go on after a signal, or none for ever")
		f.Var(OneOf(&s.LogLevel, "debug", "info", "warn", "error", "disabled"), "log-level", "what to log on stderr")
		f.Var(OneOf(&s.LogFormat, "text", "json"), "log-format", "how to log")
	})
	AddGroup(cmd, "Access", s.Access.define)
	AddGroup(cmd, "Workspace", func(f *pflag.FlagSet) {
		f.Var(countLimit(&m.MaxWorkspaces, "1000"), "max-workspaces", "most workspaces, running or not, or none")
		f.Var(countLimit(&m.MaxSnapshots, "10000"), "max-snapshots", "most snapshots, those that undo a restore included, or none")
		f.Var(sizeLimit(&m.MaxSavedBytes, "8g"), "max-saved-size", "most bytes that a workspace can hold and save, or none")
		f.Var(TimeLimit(&m.IdleTimeout, "15m"), "workspace-idle-timeout", "save and stop a workspace that has had no call, or none")
		f.Var(TimeLimit(&m.MaxLifetime, "24h"), "workspace-max-lifetime", "save and stop a workspace so long after its start, or none")
		f.Var(TimeLimit(&m.QuietTime, "5s"), "checkpoint-quiet", "save a changed workspace so long after its last call, or none")
		f.Var(TimeLimit(&m.CheckpointInterval, "2m"), "checkpoint-interval", "save a busy workspace so often, or none")
		f.Var(TimeLimit(&m.Retention, api.None), "retention", "remove a stopped workspace, files and all, unused for so long")
	})
	s.addServedPoolFlags(cmd)
	cmd.Flags().Lookup("max-size").Usage = "most containers, of all pools and workspaces together, or none (default: twice the engine's CPUs, within its memory)"
	cmd.Flags().Lookup("allow-image").Usage = "allow only images such as 'python:*' (default $WARMPOOL_ALLOWED_IMAGES, or for clients python, node, alpine, debian and ubuntu)"
}

// addServedPoolFlags adds the flags that describe one pool of a server.
func (s *Pool) addServedPoolFlags(cmd *cobra.Command) {
	s.AddPoolFlags(cmd)
	s.LeaseIdleTimeout = time.Minute
	AddGroup(cmd, "Pool", func(f *pflag.FlagSet) {
		f.Var(TimeLimit(&s.AcquireTimeout, "30s"), "acquire-timeout", "how long a call waits for a container before it is told to retry, or none; with --private, how long the queue may stand still, by default 5m")
		f.Var(countLimit(&s.MaxWaiting, api.None), "max-waiting", "most calls that wait for a container; one more is told to retry at once")
		f.Var(TimeLimit(&s.CommandTimeout, "60s"), "timeout", "end a command that names no timeout of its own, or none")
		f.Var(TimeLimit(&s.LeaseIdleTimeout, "1m"), "lease-idle-timeout", "end a lease that has had no call, or none")
		f.Var(TimeLimit(&s.LeaseLifetime, "24h"), "lease-lifetime", "end a lease or a job, whatever its timeout, or none")
	})
	s.AddWorkspaceContainerFlags(cmd)
}

// ManagerConfig completes the flags from the environment.
func (s *Server) ManagerConfig(getenv func(string) string) (cfg pool.ManagerConfig, err error) {
	cfg = s.Manager
	if cfg.StateDir == "" {
		cfg.StateDir, err = DefaultStateDir(getenv)
	} else {
		cfg.StateDir, err = filepath.Abs(cfg.StateDir)
	}
	if err != nil {
		return cfg, err
	}

	pools := map[string]Pool{pool.DefaultPool: s.shared()}
	maps.Copy(pools, s.pools)
	cfg.MaxSize, cfg.Pools = s.MaxSize, map[string]pool.Config{}
	for name, own := range pools {
		p, err := own.Resolve(getenv)
		if err != nil {
			return cfg, err
		}
		// Unlike a batch, a server must not let a stranger wait, or hold a container, for ever.
		p.AcquireTimeout, p.LeaseIdleTimeout, p.LeaseLifetime = own.AcquireTimeout, own.LeaseIdleTimeout, own.LeaseLifetime
		if p.MaxWaiting = own.MaxWaiting; s.Private {
			p.AcquireTimeout = cmp.Or(p.AcquireTimeout, privateAcquireTimeout)
		}
		cfg.Pools[name] = p
	}
	if cfg.AllowImages = cfg.Pools[pool.DefaultPool].Policy.AllowImages; len(cfg.AllowImages) == 0 {
		cfg.AllowImages = defaultAllowedImages
		if s.Private { // its client is its operator
			cfg.AllowImages = []string{"*"}
		}
	}
	return cfg, nil
}

// HasFiles reports whether any of it comes from a file, which may change.
func (s *Server) HasFiles() bool { return s.file+s.Access.TokenFile+s.Access.TLSCert != "" }

// NeedsRestart names a key in which next differs, and that a running server cannot change.
func (s *Server) NeedsRestart(next *Server) string {
	same := map[string]bool{
		"listen": s.Access.Listen == next.Access.Listen, "allow-plaintext": s.Access.AllowPlaintext == next.Access.AllowPlaintext,
		"tls-cert": (s.Access.TLSCert == "") == (next.Access.TLSCert == ""), "state-dir": s.Manager.StateDir == next.Manager.StateDir,
		"private": s.Private == next.Private, "shared-state": s.SharedState == next.SharedState, "compat": s.Compat == next.Compat,
		"max-buffered": s.MaxBuffered == next.MaxBuffered, "shutdown-grace": s.Grace == next.Grace,
		"log-level": s.LogLevel == next.LogLevel, "log-format": s.LogFormat == next.LogFormat,
	}
	maps.DeleteFunc(same, func(_ string, unchanged bool) bool { return unchanged })
	return strings.Join(slices.Sorted(maps.Keys(same)), " and ")
}

// shared returns the settings that every pool starts from.
func (s *Server) shared() Pool {
	shared := s.Pool
	shared.MaxSize = 0 // it is the limit on them all
	return shared
}
