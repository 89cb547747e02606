package egress

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	// dialTimeout bounds a lookup, and the try of each address.
	dialTimeout = 10 * time.Second
	// proxiedLookupTimeout is shorter, since a network with a proxy may never answer one.
	proxiedLookupTimeout = 2 * time.Second
)

// Gate makes the connections that a container is allowed.
type Gate struct {
	Rules Rules
	// Ports are those of the host's loopback that are open to the container.
	Ports []int
	// Upstreams and Via may be nil.
	Upstreams *Upstreams
	Via       *HostProxy
	Logger    zerolog.Logger
	// Successor, if set, is shared by the copies of a gate. Once it holds another, that one
	// decides on each new connection, and on each request to an upstream.
	Successor *atomic.Pointer[Gate]

	// Nil means the system's.
	resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	connect func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

// refusal holds only canonical hosts and fixed words.
type refusal struct{ host, why, remedy string }

func (r *refusal) Error() string {
	return fmt.Sprintf("warmpool refused %s: %s; the operator can allow it with --allow-host %s", r.host, r.why, r.remedy)
}

// current returns g or its successor, with g's logger.
func (g *Gate) current() *Gate {
	if g.Successor == nil || g.Successor.Load() == nil {
		return g
	}
	next := *g.Successor.Load()
	next.Logger, next.Successor = g.Logger, g.Successor
	return &next
}

// dial connects to address if the rules allow it, through via unless that is nil.
func (g *Gate) dial(ctx context.Context, address string, via *url.URL) (net.Conn, error) {
	host, port, err := splitTarget(address)
	switch g = g.current(); {
	case err != nil:
		return nil, err
	case slices.Contains(loopbackNames, host) && port == UpstreamPort: // from a program that ignores NO_PROXY
		near, far := Pipe()
		go g.ServeUpstreams(ctx, far)
		return near, nil
	case slices.Contains(loopbackNames, host) && slices.Contains(g.Ports, int(port)):
		return g.dialLoopback(ctx, port)
	}
	allowed, err := g.admit(ctx, host, port, via != nil)
	if err != nil {
		return nil, err
	} else if via == nil {
		return g.dialAny(ctx, allowed, port)
	}
	conn, err := connectVia(ctx, via, net.JoinHostPort(host, fmt.Sprint(port)))
	if err != nil {
		return nil, g.proxyFailed(err)
	}
	return conn, nil
}

// splitTarget returns a canonical host.
func splitTarget(address string) (host string, port uint16, err error) {
	host, portText, _ := net.SplitHostPort(address) // both are empty if that fails
	host, validHost := canonical(host)
	port, validPort := parsePort(portText)
	if !validHost || !validPort {
		return "", 0, errBadTarget
	}
	return host, port, nil
}

// admit returns the addresses of host that the rules allow. A name that is not listed is not
// even looked up, since a lookup carries data out.
//
// A proxy picks an address by itself, so all must be allowed. A name that the host cannot
// look up is left to it: behind a proxy, most cannot.
func (g *Gate) admit(ctx context.Context, host string, port uint16, proxied bool) ([]netip.Addr, error) {
	address := net.JoinHostPort(host, fmt.Sprint(port))
	if !g.Rules.cover(host, port) {
		return nil, g.refuse(&refusal{address, "it is not on the allow-list", address})
	}
	if proxied {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, proxiedLookupTimeout)
		defer cancel()
	}
	found, err := g.lookUp(ctx, host)
	if err != nil && !proxied {
		return nil, err
	}
	isSpecial := func(a netip.Addr) bool { return !isPublic(a) && !g.Rules.cover(a.String(), port) }
	allowed := slices.DeleteFunc(slices.Clone(found), isSpecial)
	if i := slices.IndexFunc(found, isSpecial); i >= 0 && (proxied || len(allowed) == 0) {
		return nil, g.refuse(&refusal{address, "its address is not a public one", netip.AddrPortFrom(found[i], port).String()})
	}
	g.Logger.Debug().Str("host", address).Msg("connection allowed")
	return allowed, nil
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
