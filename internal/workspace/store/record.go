package store

import (
	"path/filepath"
	"time"
	"unicode/utf8"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Record is what is known of a workspace or a snapshot. Copies share its maps and
// slices, so those are replaced and never changed.
type Record struct {
	Name string `json:"name"`
	// Pool is a named pool. If it is empty, Image has one on demand.
	Pool  string `json:"pool,omitzero"`
	Image string `json:"image"`
	// Layout is that of its last start. The first release recorded none.
	Layout sandbox.Layout `json:"layout,omitzero"`
	// RunsIn is the image of its last start, if Image could not be had then.
	RunsIn string `json:"runs_in,omitzero"`
	// From is the snapshot that it was made from, which was taken at FromTakenAt.
	From        string    `json:"from,omitzero"`
	FromTakenAt time.Time `json:"from_taken_at,omitzero"`
	// Temporary means that it ends with the process that made it.
	Temporary bool `json:"temporary,omitzero"`

	Env   map[string]string `json:"env,omitempty"`
	Shell Shell             `json:"shell,omitzero"`
	// The timeouts are in nanoseconds, and negative for none.
	IdleTimeout time.Duration `json:"idle_timeout_ns"`
	MaxLifetime time.Duration `json:"max_lifetime_ns"`

	CreatedAt time.Time `json:"created_at"`
	UsedAt    time.Time `json:"used_at"`
	// Saved means that there are saved files, so that their absence is a fault.
	Saved bool `json:"saved"`

	// Holding, if set, has files that may be newer than the saved ones.
	Holding
	StartedAt time.Time `json:"started_at,omitzero"`
	// Leftovers hold nothing of value, and are yet to be removed from the engine.
	Leftovers []Holding `json:"leftovers,omitempty"`

	// LastProcess is the highest id that a background process has had.
	LastProcess int `json:"last_process,omitzero"`
	// Processes are those of Container as last seen, and Ended those of earlier containers.
	Processes []Process `json:"processes,omitempty"`
	Ended     []Process `json:"ended_processes,omitempty"`
	// Interpreters names those that have had variables, and whose loss has not been told.
	Interpreters []string `json:"interpreters,omitempty"`
}

// Holding is what a workspace has on the engine: a container, and the claim that
// makes the files outlive it.
type Holding struct {
	Container string       `json:"container,omitzero"`
	Claim     driver.Claim `json:"claim,omitzero"`
}

// Shell is the directory and the exports that the last shell ended with.
type Shell struct {
	Dir   string            `json:"dir,omitzero"`
	Env   map[string]string `json:"env,omitempty"`
	Unset []string          `json:"unset,omitempty"`
}

// Process describes a background process.
type Process struct {
	ID          int       `json:"id"`
	Args        []string  `json:"cmd"`
	StartedAt   time.Time `json:"started_at"`
	Status      string    `json:"status"`
	ExitCode    int       `json:"exit_code,omitzero"`
	Signal      string    `json:"signal,omitzero"`
	Limit       string    `json:"limit,omitzero"`
	EndedBy     string    `json:"ended_by,omitzero"`
	OutputBytes int64     `json:"output_bytes"`
}

func readRecord(dir string) (Record, error) {
	var r recordJSON
	err := readJSON(filepath.Join(dir, recordFile), &r)
	return r.record(), err
}

// Peek reads a workspace's record from a state folder that may be another process's.
func Peek(dir, name string) (Record, error) {
	return readRecord(filepath.Join(dir, string(Workspaces), hash(name)))
}

// recordJSON is a [Record] as its file holds it. JSON would change text that is
// not UTF-8, so such a value is there a second time, as base64.
type recordJSON struct {
	Record
	ExactEnv      map[string][]byte `json:"env_base64,omitempty"`
	ExactShellEnv map[string][]byte `json:"shell_env_base64,omitempty"`
	ExactShellDir []byte            `json:"shell_dir_base64,omitempty"`
}

func newRecordJSON(r Record) recordJSON {
	file := recordJSON{Record: r, ExactEnv: notUTF8(r.Env), ExactShellEnv: notUTF8(r.Shell.Env)}
	if !utf8.ValidString(r.Shell.Dir) {
		file.ExactShellDir = []byte(r.Shell.Dir)
	}
	return file
}

func notUTF8(env map[string]string) map[string][]byte {
	exact := map[string][]byte{}
	for name, value := range env {
		if !utf8.ValidString(value) {
			exact[name] = []byte(value)
		}
	}
	return exact
}

func (f recordJSON) record() Record {
	restore := func(env map[string]string, exact map[string][]byte) {
		for name := range env {
			if value, ok := exact[name]; ok {
				env[name] = string(value)
			}
		}
	}
	restore(f.Env, f.ExactEnv)
	restore(f.Shell.Env, f.ExactShellEnv)
	if f.ExactShellDir != nil {
		f.Shell.Dir = string(f.ExactShellDir)
	}
	return f.Record
}
