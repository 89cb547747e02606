package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world stands in for the resolver and the network, so that these tests touch neither.
type world struct {
	names          map[string][]string
	asked, dialled []string
	serve          func(net.Conn)
}

func (w *world) gate(t *testing.T, entries ...string) *Gate {
	rules, err := ParseRules(entries)
	if err != nil {
		t.Fatal(err)
	}
	return &Gate{
		Rules: rules, Ports: []int{5432},
		resolve: func(_ context.Context, name string) (found []netip.Addr, _ error) {
			w.asked = append(w.asked, name)
			for _, text := range w.names[name] {
				found = append(found, netip.MustParseAddr(text))
			}
			w.names[name] = []string{"127.0.0.1"} // as a name does that is rebound
			return found, nil
		},
		connect: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			w.dialled = append(w.dialled, to.String())
			near, far := Pipe()
			if w.serve != nil {
				go w.serve(far)
			}
			return near, nil
		},
	}
}

func TestOnlyWhatIsListedIsLookedUpAndDialled(t *testing.T) {
	const public = "93.184.215.14"
	for _, tt := range []struct{ list, target, resolves, dials string }{
		{"example.org", "example.org:443", public, public + ":443"},
		{"Example.ORG.", "EXAMPLE.org.:22", public, public + ":22"},
		{"example.org:443", "example.org:80", "", ""},
		{"example.org", "a.example.org:443", "", ""},
		{"*.example.org", "a.b.example.org:443", public, public + ":443"},
		{"*.example.org", "example.org:443", "", ""},
		{"*.example.org", "badexample.org:443", "", ""},
		{"example.org", public + ":443", "", ""},
		{"example.org", "example.org:443", "10.0.0.7 " + public, public + ":443"},
		{"example.org 10.0.0.7", "example.org:443", "::ffff:10.0.0.7", "10.0.0.7:443"},
		{"example.org 10.0.0.7:80", "example.org:443", "10.0.0.7", ""},
		{"example.org", "example.org:443", "64:ff9b::5db8:d70e", "[64:ff9b::5db8:d70e]:443"},
		{"[::1]:80", "[0::1]:80", "", "[::1]:80"},
		{"localhost", "localhost:80", "127.0.0.1", ""},
		{"example.org", "localhost:5432", "", "127.0.0.1:5432"},
		{"example.org", "localhost:5433", "", ""},
	} {
		w := &world{names: map[string][]string{}}
		host, _, _ := net.SplitHostPort(tt.target)
		host, _ = canonical(host)
		w.names[host] = strings.Fields(tt.resolves)
		_, err := w.gate(t, strings.Fields(tt.list)...).dial(t.Context(), tt.target, nil)
		_, refused := errors.AsType[*refusal](err)
		if strings.Join(w.dialled, " ") != tt.dials || refused != (tt.dials == "") || len(w.asked) != min(len(tt.resolves), 1) {
			t.Errorf("%+v: looked up %v, dialled %v: %v", tt, w.asked, w.dialled, err)
		}
	}
}

func TestANameCannotLeadToAnInnerAddress(t *testing.T) {
	for addr := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254
		100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255
		:: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1`) {
		w := &world{names: map[string][]string{"example.org": {addr}}}
		_, err := w.gate(t, "example.org").dial(t.Context(), "example.org:80", nil)
		if _, refused := errors.AsType[*refusal](err); !refused || len(w.dialled) > 0 {
			t.Errorf("%s: dialled %v: %v", addr, w.dialled, err)
		}
	}
}

var badRules = []string{"", "*", "*.", "*:443", "a.*.org", "*.10.0.0.1", "https://a.org", "a.org/x", "a.org:0", "a.org:", "a.org:http",
	"10.0.0.0/8", "127.1", "0x7f.1", "2130706433", "a b", "bücher.de", "\u212a.org", "fe80::1%eth0", "user@a.org"}

func TestBadRulesAreRefused(t *testing.T) {
	for _, entry := range badRules {
		if rules, err := ParseRules([]string{entry}); err == nil {
			t.Errorf("%q was read as %+v", entry, rules)
		}
	}
}

func FuzzRule(f *testing.F) {
	for _, entry := range append(badRules, "*.a.org:1", "[::1]") {
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		r, ok := parseRule(entry)
		if again, _ := canonical(r.host); ok && (again != r.host || strings.ContainsAny(r.host, " \r\n/@%*")) {
			t.Errorf("%q was read as %+v", entry, r)
		}
	})
}

// ask sends raw text to the proxy, and returns all of its answer.
func ask(t *testing.T, g *Gate, text string, halfClose bool) string {
	job, host := Pipe()
	defer job.Close()
	go g.ServeProxy(t.Context(), host)
	go func() {
		if _, _ = io.WriteString(job, text); halfClose {
			_ = job.CloseWrite()
		}
	}()
	answer, _ := io.ReadAll(job)
	return string(answer)
}

func TestEachRequestOnAConnectionIsJudged(t *testing.T) {
	w := &world{names: map[string][]string{"example.org": {"93.184.215.14"}}, serve: func(conn net.Conn) {
		defer conn.Close()
		if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nSaw: %s %s %d\r\n\r\n", r.Host, r.RequestURI, len(r.Header))
		}
	}}
	answer := ask(t, w.gate(t, "example.org"), "GET http://example.org/a|%2Fb?x;y HTTP/1.1\r\nHost: other.org\r\nProxy-Authorization: x\r\n\r\n"+
		"GET http://other.org/ HTTP/1.1\r\nHost: example.org\r\n\r\n", false)
	for _, part := range []string{"Saw: example.org /a|%2Fb?x;y 0\r\n", "HTTP/1.1 403 warmpool refused other.org:80", "--allow-host other.org:80\r\n"} {
		if !strings.Contains(answer, part) {
			t.Errorf("%q is missing from %q", part, answer)
		}
	}
	if !slices.Equal(w.asked, []string{"example.org"}) {
		t.Errorf("looked up %v", w.asked)
	}
	for _, request := range []string{"GET / HTTP/1.1\r\nHost: example.org\r\n\r\n", "CONNECT example.org HTTP/1.1\r\nHost: x\r\n\r\n"} {
		if answer := ask(t, w.gate(t, "example.org"), request, false); !strings.HasPrefix(answer, "HTTP/1.1 400 ") {
			t.Errorf("%q got %q", request, answer)
		}
	}
}

func TestATunnelCarriesEarlyBytesAndEachEnd(t *testing.T) {
	w := &world{serve: func(conn net.Conn) {
		defer conn.Close()
		all, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "got %s", all)
	}}
	answer := ask(t, w.gate(t, "10.0.0.7:22"), "CONNECT 10.0.0.7:22 HTTP/1.1\r\nHost: x\r\n\r\nearly", true)
	if answer != "HTTP/1.1 200 OK\r\n\r\ngot early" {
		t.Errorf("got %q", answer)
	}
}

func TestAGuestCannotAskForAnotherPort(t *testing.T) {
	w := new(world)
	_, host := Pipe()
	if w.gate(t).ServePort(t.Context(), host, 22); len(w.dialled) > 0 {
		t.Errorf("dialled %v", w.dialled)
	}
}
