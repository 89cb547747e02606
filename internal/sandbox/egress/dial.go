package egress

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/rs/zerolog"
)

// dialTimeout bounds a lookup, and the try of each address.
const dialTimeout = 10 * time.Second

// Gate makes the connections that a container is allowed.
type Gate struct {
	Rules Rules
	// Ports are those of the host's loopback that are open to the container.
	Ports  []int
	Logger zerolog.Logger

	// Nil means the system's.
	resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	connect func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

// refusal holds only canonical hosts and fixed words.
type refusal struct{ host, why, remedy string }

func (r *refusal) Error() string {
	return fmt.Sprintf("warmpool refused %s: %s; the operator can allow it with --allow-host %s", r.host, r.why, r.remedy)
}

// dial connects to address if the rules allow it. A name that is not listed is
// not even looked up, since a lookup carries data out.
func (g *Gate) dial(ctx context.Context, address string) (net.Conn, error) {
	host, portText, _ := net.SplitHostPort(address) // both are empty if that fails
	host, validHost := canonical(host)
	port, validPort := parsePort(portText)
	if !validHost || !validPort {
		return nil, errBadTarget
	}
	address = net.JoinHostPort(host, fmt.Sprint(port))
	switch {
	case slices.Contains(loopbackNames, host) && slices.Contains(g.Ports, int(port)):
		return g.dialLoopback(ctx, port)
	case !g.Rules.cover(host, port):
		return nil, g.refuse(&refusal{address, "it is not on the allow-list", address})
	}

	found, err := g.lookUp(ctx, host)
	if err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(slices.Clone(found), func(a netip.Addr) bool { return !isPublic(a) && !g.Rules.cover(a.String(), port) })
	if len(allowed) == 0 {
		return nil, g.refuse(&refusal{address, "its address is not a public one", netip.AddrPortFrom(found[0], port).String()})
	}
	g.Logger.Debug().Str("host", address).Msg("connection allowed")
	return g.dialAny(ctx, allowed, port)
}

func (g *Gate) refuse(r *refusal) error {
	g.Logger.Warn().Str("host", r.host).Str("cause", r.why).Msg("connection refused")
	return r
}

// lookUp returns at least one address, or an error.
func (g *Gate) lookUp(ctx context.Context, host string) (found []netip.Addr, err error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if g.resolve != nil {
		found, err = g.resolve(ctx, host)
	} else {
		found, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	if len(found) == 0 {
		// The resolver's own error would tell the job the address of the host's name server.
		g.Logger.Debug().Str("host", host).Err(err).Msg("lookup failed")
		return nil, fmt.Errorf("the host found no address for %s", host)
	}
	for i, addr := range found {
		found[i] = addr.Unmap().WithZone("")
	}
	return found, nil
}

// dialLoopback tries IPv6 too: servers that listen on "localhost" pick either.
func (g *Gate) dialLoopback(ctx context.Context, port uint16) (net.Conn, error) {
	return g.dialAny(ctx, []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, port)
}

// dialAny dials addresses and never a name, so no second lookup can give another answer.
func (g *Gate) dialAny(ctx context.Context, addrs []netip.Addr, port uint16) (_ net.Conn, first error) {
	connect := g.connect
	if connect == nil {
		connect = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", to.String())
		}
	}
	for _, addr := range addrs {
		conn, err := connect(ctx, netip.AddrPortFrom(addr, port))
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	// special lists what is not on the internet, beyond the kinds that netip knows.
	special = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),    // carriers, VPNs and one cloud's metadata
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/32"), // Teredo and 6to4 lead to any IPv4 address
		netip.MustParsePrefix("2002::/16"),
	}
)

func isPublic(addr netip.Addr) bool {
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || globalIPv6.Contains(addr)) &&
		!slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(addr) })
}
