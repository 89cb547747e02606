// Package egress is the host's side of a container's allow-list and upstreams: it decides
// what a job may reach, and makes the connections. docs/guides/network.md is its manual.
package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// rule is one entry of the list. Its host is in the form that canonical gives.
type rule struct {
	host     string
	wildcard bool   // it covers the names below host, and not host itself
	port     uint16 // 0 for any
}

// Rules is an allow-list.
type Rules []rule

var errWantRule = errors.New("want NAME, *.NAME or an IP address, and optionally :PORT, as in example.org:443")

// ParseRules reads entries of the form NAME[:PORT].
func ParseRules(entries []string) (Rules, error) {
	rules := make(Rules, len(entries))
	for i, entry := range entries {
		var ok bool
		if rules[i], ok = parseRule(entry); !ok {
			return nil, fmt.Errorf("allowed host %.300q: %w", entry, errWantRule)
		}
	}
	return rules, nil
}

func parseRule(entry string) (r rule, ok bool) {
	host, port, err := net.SplitHostPort(entry)
	if err == nil {
		if r.port, ok = parsePort(port); !ok {
			return r, false
		}
	} else if host = entry; strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
		host = entry[1 : len(entry)-1]
	}
	host, r.wildcard = strings.CutPrefix(host, "*.")
	r.host, ok = canonical(host)
	return r, ok && (!r.wildcard || isName(r.host))
}

func parsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil && port > 0
}

// The last label starts with a letter, so that no resolver reads the name as a number.
var namePattern = regexp.MustCompile(`^([A-Za-z0-9_-]{1,63}\.)*[A-Za-z][A-Za-z0-9_-]{0,62}$`)

func isName(host string) bool { return len(host) <= 253 && namePattern.MatchString(host) }

// canonical returns the one spelling of a name or an address. What it accepts
// is safe to put in a header or a log.
func canonical(host string) (string, bool) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String(), addr.Zone() == ""
	}
	host = strings.TrimSuffix(host, ".")
	return strings.ToLower(host), isName(host)
}

func (rules Rules) cover(host string, port uint16) bool {
	return slices.ContainsFunc(rules, func(r rule) bool {
		if r.port != 0 && r.port != port {
			return false
		}
		if r.wildcard {
			return strings.HasSuffix(host, "."+r.host)
		}
		return host == r.host
	})
}

// loopbackNames are what a job calls its own container, and also the host.
var loopbackNames = []string{"localhost", "127.0.0.1", "::1"}

// Env returns the variables that send a job's requests to a proxy on its
// loopback. A name of the loopback stays the container's own unless it is listed.
func (rules Rules) Env() map[string]string {
	direct := slices.DeleteFunc(slices.Clone(loopbackNames), func(name string) bool {
		return slices.ContainsFunc(rules, func(r rule) bool { return r.host == name })
	})
	proxy := "http://127.0.0.1:" + strconv.Itoa(ProxyPort)
	env := map[string]string{"NODE_USE_ENV_PROXY": "1"}
	for name, value := range map[string]string{"http_proxy": proxy, "https_proxy": proxy, "no_proxy": strings.Join(direct, ",")} {
		env[name], env[strings.ToUpper(name)] = value, value
	}
	return env
}
