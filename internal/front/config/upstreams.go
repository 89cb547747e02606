package config

import (
	"maps"
	"strings"

	"github.com/warmpool/warmpool/container"
)

// Neither flag refuses a value, since pflag's error would quote it, and a mistake may hold a
// key. The Spec's own check finds what is wrong.

// upstreamURLs is --upstream.
func upstreamURLs(target *map[string]container.Upstream) *value {
	return &value{kind: pairKind, repeatable: true, set: func(text string) error {
		name, address, _ := strings.Cut(text, "=")
		editUpstream(target, name, func(u *container.Upstream) { u.URL = address })
		return nil
	}}
}

// upstreamHeaders is --upstream-header.
func upstreamHeaders(target *map[string]container.Upstream) *value {
	return &value{kind: pairKind, repeatable: true, set: func(text string) error {
		key, variable, _ := strings.Cut(text, "=")
		name, header, _ := strings.Cut(key, ":")
		editUpstream(target, name, func(u *container.Upstream) { u.HeaderEnv = with(u.HeaderEnv, header, variable) })
		return nil
	}}
}

func editUpstream(target *map[string]container.Upstream, name string, edit func(*container.Upstream)) {
	u := (*target)[name]
	edit(&u)
	*target = with(*target, name, u)
}

// with returns a copy of m, with one more entry.
func with[V any](m map[string]V, key string, val V) map[string]V {
	own := map[string]V{}
	maps.Copy(own, m)
	own[key] = val
	return own
}
