package batch

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// These are part of the format. People publish result files, and a variable may
// be a password, so a guess must cost what it does against a stored password.
const (
	envHashRounds = 600_000
	envHashBytes  = 8
)

// envHasher hashes a set of variables as a whole, so that no value can be guessed
// apart from the others. It remembers its hashes, since each is slow.
type envHasher struct {
	mu     sync.Mutex
	hashes map[[2]string]string
}

// hash takes the Env of an [api.PoolSettings].
func (h *envHasher) hash(env map[string]string, salt string) (string, error) {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Fprintf(&lines, "%s=%s\n", name, env[name])
	}
	text := lines.String()
	h.mu.Lock()
	defer h.mu.Unlock()
	if hash, ok := h.hashes[[2]string{text, salt}]; ok {
		return hash, nil
	}
	sum, err := pbkdf2.Key(sha256.New, text, []byte(salt), envHashRounds, envHashBytes)
	if err != nil {
		return "", fmt.Errorf("hash the variables: %w", err)
	}
	if h.hashes == nil {
		h.hashes = map[[2]string]string{}
	}
	hash := hex.EncodeToString(sum)
	h.hashes[[2]string{text, salt}] = hash
	return hash, nil
}
