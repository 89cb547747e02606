package container

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/warmpool/warmpool/internal/sandbox/egress"
)

func (s Spec) checkNetwork() error {
	if len(s.AllowHosts) > 0 && s.Network == NetworkFull {
		return errors.New("a list of allowed hosts would not hold with a full network: drop --allow-host, or --network full")
	}
	for _, port := range s.HostPorts {
		if port < 1 || port > math.MaxUint16 || port == egress.ProxyPort || port == egress.UpstreamPort {
			return fmt.Errorf("host port %d: want 1 to %d, but not warmpool's own %d or %d", port, math.MaxUint16, egress.ProxyPort, egress.UpstreamPort)
		}
	}
	_, _, err := s.planGate()
	return err
}

// planGate also returns the variables that tell commands of it, under [Spec.Env].
func (s Spec) planGate() (gate egress.Gate, env map[string]string, err error) {
	gate.Ports, gate.Successor, env = s.HostPorts, new(atomic.Pointer[egress.Gate]), map[string]string{}
	if gate.Rules, err = egress.ParseRules(s.AllowHosts); err != nil {
		return gate, nil, err
	} else if len(gate.Rules) > 0 {
		env = gate.Rules.Env()
	}
	if s.UseHostProxy {
		if gate.Via, err = egress.HostProxyFromEnv(); err != nil {
			return gate, nil, err
		}
	}
	var upstreams []*egress.Upstream
	for _, name := range slices.Sorted(maps.Keys(s.Upstreams)) {
		u, err := egress.ParseUpstream(name, s.Upstreams[name].URL, s.Upstreams[name].HeaderEnv)
		if err == nil {
			err = u.CheckEnv(s.Env)
		}
		if err != nil {
			return gate, nil, err
		}
		variable, address := u.Variable()
		if env[variable] != "" {
			return gate, nil, fmt.Errorf("upstream %s: another one has the variable %s too", name, variable)
		}
		upstreams, env[variable] = append(upstreams, u), address
	}
	gate.Upstreams = egress.NewUpstreams(upstreams, gate.Via)
	maps.Copy(env, s.Env)
	return gate, env, nil
}

func cloneUpstreams(upstreams map[string]Upstream) map[string]Upstream {
	clone := maps.Clone(upstreams)
	for name, u := range clone {
		clone[name] = Upstream{u.URL, maps.Clone(u.HeaderEnv)}
	}
	return clone
}

// listenPorts returns where the guest takes connections for the host.
func (s Spec) listenPorts() []int {
	ports := slices.Compact(slices.Sorted(slices.Values(s.HostPorts)))
	if len(s.AllowHosts) > 0 {
		ports = append(ports, egress.ProxyPort)
	}
	if len(s.Upstreams) > 0 {
		ports = append(ports, egress.UpstreamPort)
	}
	return ports
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,251}[A-Za-z0-9])?$`)

func (s Spec) checkHosts() error {
	const maxHostname = 63
	if s.Hostname != "" && (!hostName.MatchString(s.Hostname) || len(s.Hostname) > maxHostname) {
		return fmt.Errorf("hostname %.80q: want up to %d letters, digits, dots and hyphens", s.Hostname, maxHostname)
	}
	for name, address := range s.Hosts {
		if ip, err := netip.ParseAddr(address); err != nil || ip.Zone() != "" || !hostName.MatchString(name) {
			return fmt.Errorf("host %.80q at %.80q: want a name and an IP address", name, address)
		}
	}
	return nil
}
