package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/front/textfile"
	"github.com/warmpool/warmpool/security"
)

const maxEnvFileBytes = 1 << 20

// DefineEnvFlags defines -e and --env-file, which add to target as [value]
// describes. Both resolve a bare KEY here, while the flags are parsed, so no
// later layer and no server ever sees one. scope completes the help.
func DefineEnvFlags(f *pflag.FlagSet, target *map[string]string, scope string) {
	// As in Docker, -e wins over a file wherever it stands.
	fromFlag := map[string]bool{}
	var own map[string]string
	set := func(key, val string) {
		if own == nil {
			own = map[string]string{}
			maps.Copy(own, *target)
			*target = own
		}
		own[key] = val
	}
	f.VarP(&value{kind: pairKind, repeatable: true, set: func(text string) error {
		key, val, ok := resolveVariable(text)
		switch {
		case key == "":
			return errors.New("want KEY=VALUE or KEY")
		case !ok:
			return errors.New("want KEY=VALUE, or a KEY that is exported to warmpool; this one is not set")
		}
		set(key, val)
		fromFlag[key] = true
		return nil
	}}, "env", "e", "set a variable "+scope+"; a bare KEY passes yours; repeatable")
	f.Var(&value{kind: "FILE", repeatable: true, set: func(name string) error {
		env, err := readEnvFile(name)
		for key, val := range env {
			if !fromFlag[key] {
				set(key, val)
			}
		}
		return err
	}}, "env-file", "read such variables from a file, one a line; -e wins; repeatable")
}

// resolveVariable splits KEY=VALUE, or looks a bare KEY up in this process.
func resolveVariable(text string) (key, val string, ok bool) {
	if key, val, ok = strings.Cut(text, "="); !ok {
		val, ok = os.LookupEnv(key)
	}
	return key, val, ok
}

func readEnvFile(name string) (map[string]string, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	decoded, err := textfile.AsUTF8(f)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(decoded, maxEnvFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxEnvFileBytes {
		return nil, fmt.Errorf("the file is above the limit of %d MiB", maxEnvFileBytes>>20)
	}
	return parseEnvFile(string(text))
}

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// usualName tells a variable's name from a stray piece of a secret.
	usualName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]{0,63}$`)
)

// parseEnvFile reads Docker's format. Docker's own parser skips a bare KEY that
// is not set, and quotes a bad line, which may hold a secret.
func parseEnvFile(text string) (map[string]string, error) {
	env := map[string]string{}
	for i, line := range strings.Split(lineEnds.Replace(text), "\n") {
		// Files that were joined have a byte-order mark in the middle.
		line = strings.TrimLeftFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		if line == "" || line[0] == '#' {
			continue
		}
		if !strings.Contains(line, "=") {
			line = strings.TrimSpace(line)
		}
		key, val, ok := resolveVariable(line)
		var fault string
		switch {
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			fault = "this is not text in UTF-8 or UTF-16"
		case security.CheckEnv(map[string]string{key: ""}) != nil:
			fault = `want KEY=VALUE or KEY, with no "export" and no space before the =; a KEY is letters, digits and _, and no digit comes first`
		case !ok && usualName.MatchString(key):
			fault = key + " has no value here, and is not set in warmpool's environment"
		case !ok:
			fault = "it has no =, and names no variable that is set; a value cannot span lines"
		default:
			env[key] = val
			continue
		}
		return nil, fmt.Errorf("line %d: %s", i+1, fault)
	}
	return env, nil
}
