package config

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/warmpool/warmpool/container"
)

const mountSyntax = "SRC:DST[:OPTIONS]"

func mounts(target *[]container.Mount) *value {
	return &value{kind: mountSyntax, repeatable: true, set: func(text string) error {
		mount, err := parseMount(text)
		*target = append(slices.Clip(*target), mount)
		return err
	}}
}

// parseMount reads from the right, since the source may hold colons, as
// C:\data does.
func parseMount(text string) (mount container.Mount, err error) {
	cut := strings.LastIndex(text, ":/")
	if cut < 1 || (cut == 1 && runtime.GOOS == "windows" && unicode.IsLetter(rune(text[0]))) {
		return mount, errors.New("want " + mountSyntax + ", where DST is an absolute path in the container")
	}
	target, options, hasOptions := strings.Cut(text[cut+1:], ":")
	mount.Source, mount.Target = text[:cut], target
	if !hasOptions {
		return mount, nil
	}
	var hasAccess bool
	for option := range strings.SplitSeq(options, ",") {
		switch {
		case (option == "ro" || option == "rw") && !hasAccess:
			mount.Writable, hasAccess = option == "rw", true
		case (option == "z" || option == "Z") && mount.Relabel == "":
			mount.Relabel = container.Relabel(option)
		default:
			return mount, fmt.Errorf("unknown or repeated option %q: want ro or rw, and z or Z", option)
		}
	}
	return mount, nil
}
