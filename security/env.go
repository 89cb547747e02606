package security

import "strings"

// CheckEnv refuses a name that is not an identifier and a value that holds a
// NUL byte. Of several faults it reports the first in name order. The error
// never holds a value.
func CheckEnv(env map[string]string) error {
	first, found := "", false
	for name, value := range env {
		bad := !isIdentifier(name) || strings.ContainsRune(value, 0)
		if bad && (!found || name < first) {
			first, found = name, true
		}
	}
	if !found {
		return nil
	}
	if isIdentifier(first) {
		return refuse("the value of environment variable %.80s holds a NUL byte; encode it, or pass it in a file", first)
	}
	// A whole KEY=VALUE may have been given as the name.
	if key, _, ok := strings.Cut(first, "="); ok {
		first = key + "=..."
	}
	return refuse("environment name %.80q is not an identifier; use letters, digits and _, and do not start with a digit", first)
}

func isIdentifier(s string) bool {
	for i, c := range []byte(s) {
		switch {
		case c == '_', 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
		case '0' <= c && c <= '9' && i > 0:
		default:
			return false
		}
	}
	return s != ""
}
