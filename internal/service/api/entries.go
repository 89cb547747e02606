package api

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxEntries bounds the items of a request's arrays and the keys of its objects
// together. Each takes far more memory than its few bytes of text.
const MaxEntries = 1_000_000

// verbatim lists the keys whose JSON stays text. That costs memory only for
// the keys of the objects that are open, in the search for a duplicate.
var verbatim = map[string]bool{"id": true, "meta": true, "input": true, "value": true}

// checkEntries refuses text with too many steps or entries, before any is built.
// It leaves every other fault to the parser.
func checkEntries(text []byte) error {
	if len(text) <= 2*MaxSteps {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	var key string // of the outermost object
	for entries := int64(0); ; {
		depth := dec.StackDepth()
		parent, length := dec.StackIndex(depth)
		token, err := dec.ReadToken()
		if err != nil || dec.StackDepth() == 0 {
			return nil //nolint:nilerr // the parser stops there too, and says why
		}
		switch kind := token.Kind(); {
		case kind == '}' && verbatim[key]:
			entries -= length / 2
		case kind == '}' || kind == ']':
		case parent == '{' && length%2 == 0:
			if entries++; depth == 1 {
				key = token.String()
			}
		case parent == '[' && key == "steps" && depth == 2 && length == MaxSteps:
			return fmt.Errorf("steps: there are more than the limit of %d", MaxSteps)
		case parent == '[' && !verbatim[key]:
			entries++
		}
		if entries > MaxEntries {
			return fmt.Errorf("%.80s: there are more than the limit of %d items and keys in all", key, MaxEntries)
		}
	}
}
