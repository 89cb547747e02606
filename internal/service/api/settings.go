package api

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
)

// PoolSettings are the settings of a pool that can change a job's result.
type PoolSettings struct {
	Image   string            `json:"image"`
	ImageID string            `json:"image_id,omitzero"`
	Flags   map[string]string `json:"flags" doc:"The values in effect, by the names of the flags of warmpool serve. They are for comparing, and hold no path of the host."`
	Env     map[string]string `json:"env,omitempty" doc:"The SHA-256 of each variable's value, in hex."`
}

// WithEnv returns s with these variables set over its own.
func (s PoolSettings) WithEnv(env map[string]string) PoolSettings {
	hashes := make(map[string]string, len(s.Env)+len(env))
	maps.Copy(hashes, s.Env)
	for name, value := range env {
		sum := sha256.Sum256([]byte(value))
		hashes[name] = hex.EncodeToString(sum[:])
	}
	s.Env = hashes
	return s
}
