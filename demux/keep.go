package demux

import (
	"fmt"
	"slices"
)

// Keep says which part of an over-long stream a [Capture] retains.
type Keep int

// The parts that can be kept. The zero value is Head.
const (
	Head Keep = iota // the first bytes
	Tail             // the last bytes
	Both             // half of each; the head gets the odd byte
)

var keepNames = []string{Head: "head", Tail: "tail", Both: "both"}

func (k Keep) known() bool { return k >= Head && k <= Both }

// String returns "head", "tail" or "both".
func (k Keep) String() string {
	if !k.known() {
		return fmt.Sprintf("Keep(%d)", int(k))
	}
	return keepNames[k]
}

// MarshalText returns k's name, or an error if it has none.
func (k Keep) MarshalText() ([]byte, error) {
	if !k.known() {
		return nil, fmt.Errorf("%v is not head, tail or both", k)
	}
	return []byte(keepNames[k]), nil
}

// UnmarshalText accepts "head", "tail" and "both".
func (k *Keep) UnmarshalText(text []byte) error {
	i := slices.Index(keepNames, string(text))
	if i < 0 {
		return fmt.Errorf("cannot keep %.40q: use head, tail or both", text)
	}
	*k = Keep(i)
	return nil
}
