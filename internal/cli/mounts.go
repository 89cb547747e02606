package cli

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/warmpool/warmpool/container"
)

func mounts(target *[]container.Mount) *value {
	return &value{kind: "SRC:DST[:ro|rw]", repeatable: true, set: func(text string) error {
		mount, err := parseMount(text)
		*target = append(slices.Clip(*target), mount)
		return err
	}}
}

// parseMount reads from the right, since the source may hold colons, as
// C:\data does.
func parseMount(text string) (container.Mount, error) {
	var mount container.Mount
	if rest, ok := strings.CutSuffix(text, ":rw"); ok {
		text, mount.Writable = rest, true
	} else {
		text = strings.TrimSuffix(text, ":ro")
	}
	cut := strings.LastIndex(text, ":/")
	if cut < 1 || (cut == 1 && runtime.GOOS == "windows" && unicode.IsLetter(rune(text[0]))) {
		return mount, errors.New("want SRC:DST[:ro|rw], where DST is an absolute path in the container")
	}
	mount.Source, mount.Target = text[:cut], text[cut+1:]
	if _, option, ok := strings.Cut(mount.Target, ":"); ok {
		return mount, fmt.Errorf("unknown option %q: want ro or rw", option)
	}
	return mount, nil
}
