// Package paths compares clean, slash-separated paths by their text.
package paths

import "strings"

// Under reports whether name lies in the folder dir, at any depth.
func Under(name, dir string) bool {
	return len(name) > len(dir) && name[len(dir)] == '/' && strings.HasPrefix(name, dir)
}

// Within reports whether name is dir or lies in it. Unlike [Under], it takes "/" for dir.
func Within(name, dir string) bool {
	return name == dir || Under(name, strings.TrimSuffix(dir, "/"))
}
