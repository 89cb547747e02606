package container

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/egress"
)

func (s Spec) checkNetwork() error {
	if len(s.AllowHosts) > 0 && s.Network == NetworkFull {
		return errors.New("a list of allowed hosts would not hold with a full network: drop --allow-host, or --network full")
	}
	for _, port := range s.HostPorts {
		if port < 1 || port > math.MaxUint16 || port == sandbox.ProxyPort {
			return fmt.Errorf("host port %d: want 1 to %d, but not the proxy's %d", port, math.MaxUint16, sandbox.ProxyPort)
		}
	}
	_, err := egress.ParseRules(s.AllowHosts)
	return err
}

// listenPorts returns where the guest takes connections for the host.
func (s Spec) listenPorts() []int {
	ports := slices.Compact(slices.Sorted(slices.Values(s.HostPorts)))
	if len(s.AllowHosts) > 0 {
		ports = append(ports, sandbox.ProxyPort)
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
