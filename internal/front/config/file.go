package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/warmpool/warmpool/pool"
)

const (
	maxConfigBytes = 256 << 10
	maxNamedPools  = 64
)

// serverWide are the flags of a pool that no single pool may change.
var serverWide = []string{"allow-image", "allow-mount", "deny-command", "deny-escapes", "engine", "kubeconfig", "kube-context", "namespace"}

// ReadFile applies --config, if it was given, to the flags that were not.
func (s *Server) ReadFile(flags *pflag.FlagSet) error {
	if !flags.Changed("config") {
		return nil
	}
	data, err := ReadSmallFile(s.file, maxConfigBytes)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if err := s.parseFile(data, flags); err != nil {
		return fmt.Errorf("%s: %w", s.file, err)
	}
	return nil
}

func ReadSmallFile(name string, limit int64) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d KiB", name, limit>>10)
	}
	return data, err
}

func (s *Server) parseFile(data []byte, flags *pflag.FlagSet) error {
	root, err := onlyDocument(data)
	if err != nil {
		return err
	}
	if err := s.Policy.Validate(); err != nil {
		return err // a flag's fault, which no line must be blamed for
	}
	// A value that loses to a flag goes here, so that it is checked all the same.
	losers := new(cobra.Command)
	new(Server).AddTo(losers)

	var pools *yaml.Node
	err = eachEntry(root, func(key, val *yaml.Node) error {
		flag := losers.Flags().Lookup(key.Value)
		switch {
		case key.Value == "pools":
			pools = val
			return nil
		case flag == nil || key.Value == "config" || key.Value == "stdin-flags":
			return unknownKey(key, losers.Flags())
		case !flags.Changed(key.Value):
			flag = flags.Lookup(key.Value)
		}
		if err := setFlag(flag, val); err != nil {
			return err
		}
		if err := s.Policy.Validate(); err != nil {
			return errorAt(key, "%s: %w", key.Value, err)
		}
		return nil
	})
	if err != nil {
		return err
	}

	s.pools = map[string]Pool{}
	return eachEntry(pools, func(name, keys *yaml.Node) (err error) {
		if len(s.pools) == maxNamedPools {
			return errorAt(name, "there are more than %d pools", maxNamedPools)
		}
		s.pools[name.Value], err = s.parsePool(name.Value, keys, flags)
		return err
	})
}

// parsePool reads a pool's keys as if they followed the shared ones on a command line.
func (s *Server) parsePool(name string, keys *yaml.Node, flags *pflag.FlagSet) (Pool, error) {
	var own Pool
	cmd, losers := new(cobra.Command), new(cobra.Command)
	own.addServedPoolFlags(cmd)
	new(Pool).addServedPoolFlags(losers)
	own = s.shared()

	err := eachEntry(keys, func(key, val *yaml.Node) error {
		flag := cmd.Flags().Lookup(key.Value)
		switch {
		case flag == nil && flags.Lookup(key.Value) == nil:
			return unknownKey(key, cmd.Flags())
		case flag == nil || slices.Contains(serverWide, key.Value):
			return errorAt(key, "%s is for the whole server: move it to the top level", key.Value)
		case name == pool.DefaultPool && key.Value != "max-size" && flags.Changed(key.Value):
			flag = losers.Flags().Lookup(key.Value)
		}
		flag.Changed = true
		return setFlag(flag, val)
	})
	// A pool's own image replaces a shared Dockerfile, and the other way round.
	if spec, has := &own.Spec, cmd.Flags().Changed; has("dockerfile") && !has("image") {
		spec.Image = ""
	} else if has("image") && !has("dockerfile") {
		spec.Dockerfile, spec.BuildDir, spec.BuildArgs, spec.BuildTarget = "", "", nil, ""
	}
	return own, err
}

// setFlag takes one value or, for a repeatable flag, a list. A KEY=VALUE flag
// also takes a mapping. Errors do not quote the value, which may be a secret.
func setFlag(flag *pflag.Flag, node *yaml.Node) error {
	set := func(prefix string, node *yaml.Node) error {
		switch node = unalias(node); {
		case node.Kind != yaml.ScalarNode:
			return errorAt(node, "%s: want a single value", flag.Name)
		case isNull(node):
			return errorAt(node, "%s: the value is missing", flag.Name)
		case !strings.HasPrefix(node.ShortTag(), "!!") || node.ShortTag() == "!!binary":
			return errorAt(node, "%s: the tag %.40s means nothing here; quote the value if it is text", flag.Name, node.Tag)
		}
		err := flag.Value.Set(prefix + node.Value)
		if err != nil && flag.Value.Type() == "bool" {
			err = errors.New("want true or false")
		}
		if err != nil {
			return errorAt(node, "%s: %w", flag.Name, err)
		}
		return nil
	}
	switch node = unalias(node); {
	case node.Kind == yaml.SequenceNode && isRepeatable(flag):
		if len(node.Content) == 0 && strings.HasPrefix(flag.Name, "allow-") {
			return errorAt(node, "%s: an empty list would mean the default, not nothing: name an entry, or drop the key", flag.Name)
		}
		for _, item := range node.Content {
			if err := set("", item); err != nil {
				return err
			}
		}
		return nil
	case node.Kind == yaml.MappingNode && flag.Value.Type() == pairKind:
		return eachEntry(node, func(key, val *yaml.Node) error {
			if strings.Contains(key.Value, "=") {
				return errorAt(key, "%s: a name cannot hold =", flag.Name)
			}
			return set(key.Value+"=", val)
		})
	default:
		return set("", node)
	}
}

// onlyDocument returns nil for a file that holds nothing but comments.
func onlyDocument(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, errorAt(&document, "a second document starts here: drop the ---")
		default:
			root = document.Content[0]
		}
	}
}

// eachEntry visits a mapping in order, and refuses a key that it has seen.
func eachEntry(node *yaml.Node, visit func(key, val *yaml.Node) error) error {
	if node == nil || isNull(node) {
		return nil
	}
	if node = unalias(node); node.Kind != yaml.MappingNode {
		return errorAt(node, `want lines of "key: value"`)
	}
	seen := map[string]int{}
	for entry := range slices.Chunk(node.Content, 2) {
		key := entry[0]
		if key.Kind != yaml.ScalarNode || key.ShortTag() == "!!merge" {
			return errorAt(key, "want a plain name as the key; what pools share goes at the top level")
		}
		if line, ok := seen[key.Value]; ok {
			return errorAt(key, "%.80q is already on line %d", key.Value, line)
		}
		seen[key.Value] = key.Line
		if err := visit(key, entry[1]); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(key *yaml.Node, flags *pflag.FlagSet) error {
	advice := "the keys are the flags of 'warmpool serve --help'"
	squeeze := strings.NewReplacer("-", "", "_", "").Replace
	typed := strings.ToLower(squeeze(key.Value))
	flags.VisitAll(func(f *pflag.Flag) {
		if name := squeeze(f.Name); f.Name != "config" && (typed == name || typed == name+"s") {
			advice = "write " + f.Name
		}
	})
	return errorAt(key, "unknown key %.80q: %s", key.Value, advice)
}

func unalias(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }
func isNull(node *yaml.Node) bool        { return node.ShortTag() == "!!null" }

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}
