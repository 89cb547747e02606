package security

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrRefused matches, with [errors.Is], every refusal by a [Policy] or by
// [CheckEnv]. The refusal's own text names the cause and the remedy.
var ErrRefused = errors.New("refused by policy")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(format, args...))
}

// Policy says which images, mounts and commands may be asked for. The zero
// value applies the built-in deny rules alone. An empty allow-list restricts
// nothing, and no allow-list lifts a deny rule. The methods are safe for
// concurrent use.
type Policy struct {
	// AllowImages lists the images that may run, as references in which *
	// stands for any text. Both sides are normalised first, so "python:*"
	// covers "docker.io/library/python:3" but not "evil/python:3".
	//
	// The registry, the repository and the tag are matched one by one, and a *
	// never reaches from one into the next; only "*" as the whole name covers
	// every registry. A pattern with no tag covers every tag. A reference with
	// a digest needs a pattern with that digest or one that covers every tag,
	// since engines ignore the tag beside a digest. An image id needs a pattern
	// that spells it out, or "*".
	AllowImages []string

	// AllowMounts lists the paths that may be mounted, with all below them.
	AllowMounts []string

	// DenyMounts lists more paths to deny with all above and below them, such
	// as an engine's socket or a state folder. They need not exist.
	DenyMounts []string

	// DenyCommands lists regular expressions, each searched for in a command's
	// arguments joined by spaces. They are a tripwire for mistakes, not a
	// boundary: a command can always be spelled another way.
	DenyCommands []string
}

// Validate reports every malformed pattern and path in p. The checks do not
// depend on it: they return an error whenever they meet one.
func (p Policy) Validate() error {
	_, imageErr := parseImagePatterns(p.AllowImages)
	errs := []error{imageErr, p.validateMounts()}
	for _, pattern := range p.DenyCommands {
		_, err := compileCommandPattern(pattern)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (p Policy) validateMounts() error {
	for _, path := range slices.Concat(p.AllowMounts, p.DenyMounts) {
		if path == "" || strings.ContainsRune(path, 0) {
			return fmt.Errorf("bad mount rule %q: it must be a path", path)
		}
	}
	return nil
}
