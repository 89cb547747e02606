package security

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// EscapePatterns returns a preset for [Policy.DenyCommands] that trips on the
// usual first steps of a container escape: naming an engine's socket, running
// nsenter, and mounting proc or cgroup.
func EscapePatterns() []string {
	return []string{
		`\b(docker|podman|containerd|crio)\.sock\b`,
		`\bnsenter\b`,
		`\bmount\s([^;&|\n]*\s)?(-t\s*|--types[=\s]\s*)["']?(proc|cgroup2?)\b`,
	}
}

// CheckCommand refuses an empty command, one that holds a NUL byte, and one
// that matches DenyCommands. The error never quotes the arguments, which may
// hold secrets.
func (p Policy) CheckCommand(argv []string) error {
	if len(argv) == 0 || argv[0] == "" {
		return refuse("the command is empty; name a program to run")
	}
	for i, arg := range argv {
		if strings.ContainsRune(arg, 0) {
			return refuse("argument %d of the command holds a NUL byte; pass binary data on stdin or in a file", i)
		}
	}
	if len(p.DenyCommands) == 0 {
		return nil
	}
	line := strings.Join(argv, " ")
	for _, pattern := range p.DenyCommands {
		re, err := compileCommandPattern(pattern)
		if err != nil {
			return err
		}
		if re.MatchString(line) {
			return refuse("the command matches the deny pattern %#q; change the command, or take the pattern off --deny-command", pattern)
		}
	}
	return nil
}

// commandPatterns maps a pattern to its *regexp.Regexp. A Policy is a plain
// value with nowhere to keep them. Only operators write patterns, so the map
// stays as small as their configuration.
var commandPatterns sync.Map

func compileCommandPattern(pattern string) (*regexp.Regexp, error) {
	cached, _ := commandPatterns.Load(pattern)
	if re, ok := cached.(*regexp.Regexp); ok {
		return re, nil
	}
	if pattern == "" {
		return nil, errors.New("bad command pattern: an empty one would deny every command")
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("bad command pattern %#q: %w", pattern, err)
	}
	commandPatterns.Store(pattern, re)
	return re, nil
}
