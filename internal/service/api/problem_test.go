//go:build unix

package api

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func readSource(t *testing.T, pattern string) string {
	t.Helper()
	names, _ := filepath.Glob("../../../" + pattern)
	var all []byte
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, text...)
	}
	return string(all)
}

func classOf(code string) (Class, bool) {
	i := slices.IndexFunc(Classes, func(c Class) bool { return c.Code == code })
	if i < 0 {
		return Class{}, false
	}
	return Classes[i], true
}

func TestTheManualListsEachCodeUnderItsStatus(t *testing.T) {
	_, table, _ := strings.Cut(readSource(t, "docs/reference/http.md"), "| status | codes |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	keys, listed := strings.Fields("saved_at"), map[string]bool{}
	for row := range strings.Lines(table) {
		statuses, codes, _ := strings.Cut(row[1:], "|")
		for _, match := range regexp.MustCompile("`([a-z_]+)`").FindAllStringSubmatch(codes, -1) {
			class, ok := classOf(match[1])
			if listed[match[1]] = true; !slices.Contains(keys, match[1]) && (!ok || !strings.Contains(statuses, strconv.Itoa(class.Status))) {
				t.Errorf("docs/reference/http.md has %s under %s; its status is %d", match[1], statuses, class.Status)
			}
		}
	}
	for _, class := range Classes {
		if !listed[class.Code] {
			t.Errorf("docs/reference/http.md lacks %s", class.Code)
		}
	}
}

// A new code fails this test until Python maps it, or it is listed here.
func TestPythonKnowsEachCode(t *testing.T) {
	plainErrors := strings.Fields(`cross_origin no_route method_not_allowed stalled over_limit state_folder stopped
		unknown_outcome connection_refused arguments_too_long rejected not_run internal`)
	source := readSource(t, "clients/python/src/warmpool/*.py")
	mapped := map[string]bool{}
	for _, table := range regexp.MustCompile(`(?ms)^_(CLASSES|ERRNOS)\b.*?^}`).FindAllString(source, -1) {
		for _, match := range regexp.MustCompile(`"(\w+)"(?:: errno\.(\w+))?`).FindAllStringSubmatch(table, -1) {
			code, name := match[1], match[2]
			mapped[code] = true
			class, ok := classOf(code)
			if errno, isErrno := class.err.(syscall.Errno); !ok || isErrno && unix.ErrnoName(errno) != name { //nolint:errorlint // the table's own value
				t.Errorf("Python has %s, and Go has %v for that code", match[0], class.err)
			}
		}
	}
	for _, class := range Classes {
		if mapped[class.Code] == slices.Contains(plainErrors, class.Code) {
			t.Errorf("%s: want it either in Python's tables or in plainErrors", class.Code)
		}
	}
}
