package build

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	continuation = regexp.MustCompile("[\\\\`][ \t]*\r?\n")
	comment      = regexp.MustCompile(`(?m)^\x{feff}?[ \t]*#.*\n`)
	heredoc      = regexp.MustCompile(`<<-?["']?(\w+)`)
	fromFlag     = regexp.MustCompile(`^--(?:mount=(?:\S*,)?)?from=([^,]+)`)
	variable     = regexp.MustCompile(`\$(\w+)|\$\{(\w+)(?::-([^${}]*))?\}`)
	plainName    = regexp.MustCompile(`^[\w./:@-]+$`)
)

// baseImages returns the images that a Dockerfile's FROM and --from name. known is
// false if one has a variable that is unset, or syntax beyond ${NAME:-DEFAULT}.
func baseImages(text string, given map[string]string) (refs []string, known bool) {
	args, stages := map[string]string{}, map[string]bool{"scratch": true}
	expand := func(word string) string {
		return variable.ReplaceAllStringFunc(strings.Trim(word, `"'`), func(use string) string {
			m := variable.FindStringSubmatch(use)
			if value, set := args[m[1]+m[2]]; set || m[3] != "" {
				return cmp.Or(value, m[3])
			}
			return use
		})
	}
	known = true
	add := func(word string) {
		switch ref := expand(word); {
		case !plainName.MatchString(ref):
			known = false
		case !stages[strings.ToLower(ref)]:
			refs = append(refs, ref)
		}
	}
	maps.Copy(args, given)
	count, until, ends := 0, "", map[string]bool{}
	for line := range strings.Lines(text) {
		ends[strings.TrimSpace(line)] = true
	}
	for line := range strings.Lines(continuation.ReplaceAllString(comment.ReplaceAllString(text, ""), "")) {
		words := strings.Fields(strings.TrimPrefix(line, "\ufeff"))
		if until != "" || len(words) < 2 {
			if slices.Equal(words, []string{until}) {
				until = ""
			}
			continue
		}
		if m := heredoc.FindStringSubmatch(line); m != nil && ends[m[1]] { // without its end, it is no here-document
			until = m[1]
		}
		switch strings.ToUpper(words[0]) {
		case "ARG":
			for _, pair := range words[1:] {
				name, value, hasValue := strings.Cut(pair, "=")
				if _, isGiven := given[name]; hasValue && count > 0 {
					delete(args, name) // a stage's own, which no FROM sees
				} else if hasValue && !isGiven {
					args[name] = fmt.Sprintf("%.1024s", expand(value)) // or a few could double each other without end
				}
			}
		case "FROM":
			if words = slices.DeleteFunc(words, func(word string) bool { return strings.HasPrefix(word, "--") }); len(words) > 1 {
				add(words[1])
				stages[strconv.Itoa(count)], count = true, count+1
			}
			if len(words) > 3 {
				stages[strings.ToLower(words[3])] = true
			}
		default:
			for _, word := range words[1:] {
				if !strings.HasPrefix(word, "--") {
					break
				} else if m := fromFlag.FindStringSubmatch(word); m != nil {
					add(m[1])
				}
			}
		}
	}
	return refs, known
}
