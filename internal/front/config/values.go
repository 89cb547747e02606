package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// value is a flag that parses its own text. Its target stays zero until the
// flag is given, so the defaults are the library's; text only shows them.
type value struct {
	kind    string // the placeholder in the help
	text    string
	choices []string // for the shell's completion
	// repeatable means that set adds to the target. It never writes to a slice or
	// a map that it found there, so settings can be copied and then added to.
	repeatable bool
	set        func(string) error
}

const pairKind = "KEY=VALUE"

func isRepeatable(f *pflag.Flag) bool {
	if v, ok := f.Value.(*value); ok {
		return v.repeatable
	}
	_, ok := f.Value.(pflag.SliceValue)
	return ok
}

func (v *value) Type() string   { return v.kind }
func (v *value) String() string { return v.text }

func (v *value) Set(text string) error {
	v.text = text
	return v.set(text)
}

func OneOf[T ~string](target *T, choices ...T) pflag.Value {
	v := &value{text: string(*target)}
	for _, choice := range choices {
		v.choices = append(v.choices, string(choice))
	}
	v.kind = strings.Join(v.choices, "|")
	v.set = func(text string) error {
		if !slices.Contains(v.choices, text) {
			return fmt.Errorf("want %s", strings.Join(v.choices, " or "))
		}
		*target = T(text)
		return nil
	}
	return v
}

func sizeLimit[T ~int64](target *T, shown string) *value {
	return &value{kind: "SIZE", text: shown, choices: []string{api.None}, set: func(text string) error {
		var size api.Size
		err := size.UnmarshalText([]byte(text))
		*target = T(size)
		return err
	}}
}

func TimeLimit(target *time.Duration, shown string) pflag.Value {
	return &value{kind: "DURATION", text: shown, choices: []string{api.None}, set: func(text string) error {
		return (*api.Duration)(target).UnmarshalText([]byte(text))
	}}
}

func countLimit(target *int, shown string) *value {
	return &value{kind: "N", text: shown, choices: []string{api.None}, set: func(text string) (err error) {
		if text == api.None {
			*target = -1
		} else if *target, err = strconv.Atoi(text); err != nil || *target < 1 {
			return errors.New(`want a whole number above zero, or "none"`)
		}
		return nil
	}}
}

func cpuLimit(target *float64, shown string) *value {
	return &value{kind: "N", text: shown, choices: []string{api.None}, set: func(text string) (err error) {
		if text == api.None {
			*target = -1
		} else if *target, err = strconv.ParseFloat(text, 64); err != nil || !(*target > 0) || math.IsInf(*target, 0) {
			return errors.New(`want a number of cores above zero such as 0.5, or "none"`)
		}
		return nil
	}}
}

func AtLeast[T int | int64](target *T, least int64, shown string) pflag.Value {
	return &value{kind: "N", text: shown, set: func(text string) error {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil || n < least {
			return fmt.Errorf("want a whole number, %d or more", least)
		}
		*target = T(n)
		return nil
	}}
}

// pairs is a repeatable KEY=VALUE flag. advice follows the refusal of a bare key.
func pairs(target *map[string]string, advice string) *value {
	var own map[string]string
	return &value{kind: pairKind, repeatable: true, set: func(text string) error {
		key, val, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("want KEY=VALUE" + advice)
		}
		if own == nil {
			own = map[string]string{}
			maps.Copy(own, *target)
			*target = own
		}
		own[key] = val
		return nil
	}}
}

// names is a repeatable flag that also takes a list with commas.
func names(target *[]string, kind string, choices ...string) *value {
	return &value{kind: kind, choices: choices, repeatable: true, set: func(text string) error {
		list := splitList(text)
		if len(list) == 0 {
			return errors.New("want a value")
		}
		*target = append(slices.Clip(*target), list...)
		return nil
	}}
}

// texts is a repeatable flag whose values are taken as they are.
func texts(target *[]string, kind string) *value {
	return &value{kind: kind, repeatable: true, set: func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("want a value")
		}
		*target = append(slices.Clip(*target), text)
		return nil
	}}
}

// hosts is Docker's --add-host.
func hosts(target *map[string]string) *value {
	add := pairs(target, "").set
	return &value{kind: "NAME:IP", repeatable: true, set: func(text string) error {
		i := strings.IndexAny(text, ":=")
		if i < 1 {
			return errors.New("want NAME:IP")
		}
		return add(text[:i] + "=" + strings.Trim(text[i+1:], "[]"))
	}}
}

// ulimits is Docker's --ulimit.
func ulimits(target *[]container.Ulimit) *value {
	return &value{kind: "NAME=SOFT[:HARD]", repeatable: true, set: func(text string) error {
		name, numbers, _ := strings.Cut(text, "=")
		softText, hardText, hasHard := strings.Cut(numbers, ":")
		if !hasHard {
			hardText = softText
		}
		soft, softErr := strconv.ParseInt(softText, 10, 64)
		hard, hardErr := strconv.ParseInt(hardText, 10, 64)
		if softErr != nil || hardErr != nil {
			return errors.New("want NAME=SOFT[:HARD], with whole numbers, as in nofile=1024:2048; -1 is no limit")
		}
		*target = append(slices.Clip(*target), container.Ulimit{Name: name, Soft: soft, Hard: hard})
		return nil
	}}
}

// ports is as names, for TCP ports.
func ports(target *[]int) *value {
	return &value{kind: "PORT", repeatable: true, set: func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			port, err := strconv.ParseUint(strings.TrimSpace(item), 10, 16)
			if err != nil || port == 0 {
				return errors.New("want a port from 1 to 65535")
			}
			*target = append(slices.Clip(*target), int(port))
		}
		return nil
	}}
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
