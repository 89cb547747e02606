package egress

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Upstream is a URL to which jobs send requests through the host, which adds headers. It
// holds the names of the host's variables, and never their values.
type Upstream struct {
	name    string
	base    *url.URL // with no slash at its end
	headers map[string]source
}

// source is where a header's value comes from.
type source struct{ prefix, variable string }

// key reads the variable anew, so a program can change a key while it runs.
func (s source) key() string { return strings.TrimSpace(os.Getenv(s.variable)) }

var (
	upstreamName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)
	// A key that is given by mistake seldom fits variableName, so errors may show what does.
	variableName = regexp.MustCompile(`^([A-Z]{1,12}|[A-Z0-9]{0,12}(_[A-Z0-9]{0,12}){1,7})$`)
	// ownHeaders describe the connection, and so are not the operator's to set.
	ownHeaders = []string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Trailer", "Te", "Upgrade"}
)

// ParseUpstream takes each header's source as "VARIABLE" or "PREFIX VARIABLE". Its errors
// quote neither the URL nor a source, since either may hold a key.
func ParseUpstream(name, address string, headers map[string]string) (*Upstream, error) {
	if !upstreamName.MatchString(name) {
		return nil, errors.New("an upstream's name is up to 64 letters, digits, _ and -, and starts with a letter")
	}
	u := &Upstream{name: name, headers: map[string]source{}}
	err := u.parseURL(address)
	for header, from := range headers {
		if err == nil {
			err = u.parseHeader(header, from)
		}
	}
	if err == nil {
		err = u.addHeaders(http.Header{})
	}
	if err != nil {
		return nil, fmt.Errorf("upstream %s: %w", name, err)
	}
	return u, nil
}

func (u *Upstream) parseURL(address string) (err error) {
	switch u.base, err = url.Parse(strings.TrimRight(strings.TrimSpace(address), "/")); {
	case address == "":
		return fmt.Errorf("it has no URL: pass --upstream %s=URL", u.name)
	case err != nil || u.base.Scheme != "http" && u.base.Scheme != "https" || u.base.Hostname() == "" || climbs(u.base.Path):
		return errors.New("want a URL such as https://api.example.com/v1")
	case u.base.User != nil || u.base.RawQuery != "" || u.base.ForceQuery || u.base.Fragment != "":
		return errors.New("its URL takes no password, query or fragment: pass a key with --upstream-header")
	}
	return nil
}

func (u *Upstream) parseHeader(header, from string) error {
	from, header = strings.TrimSpace(from), http.CanonicalHeaderKey(header)
	last := strings.LastIndexByte(from, ' ') + 1
	s := source{from[:last], from[last:]}
	_, repeated := u.headers[header]
	_, isSet := os.LookupEnv(s.variable)
	switch {
	case !httpguts.ValidHeaderFieldName(header) || from == "":
		return errors.New("a header's name is not valid, or has no variable: want such as X-Api-Key=LLM_KEY")
	case repeated || slices.Contains(ownHeaders, header):
		return fmt.Errorf("header %s: it is given twice, or describes the connection", header)
	case !isSet && !variableName.MatchString(s.variable):
		return fmt.Errorf("header %s: want the name of a variable that is exported to warmpool, with no $, and not the key itself", header)
	}
	u.headers[header] = s
	return nil
}

func (u *Upstream) addHeaders(to http.Header) error {
	for header, from := range u.headers {
		switch value := from.key(); {
		case value == "":
			return fmt.Errorf("header %s: the variable %s is not exported to warmpool, or is empty", header, from.variable)
		case !httpguts.ValidHeaderFieldValue(from.prefix + value):
			return fmt.Errorf("header %s: the variable %s holds a line break or another control character", header, from.variable)
		default:
			to.Set(header, from.prefix+value)
		}
	}
	return nil
}

// redact is for what an upstream has had a say in.
func (u *Upstream) redact(text string) string {
	for _, from := range u.headers {
		if value := from.key(); value != "" {
			text = strings.ReplaceAll(text, value, "$"+from.variable)
		}
	}
	return text
}

// CheckEnv refuses variables for a container that hold one of u's keys, as a whole .env file may.
func (u *Upstream) CheckEnv(env map[string]string) error {
	const shortest = 8 // a shorter value may be there by chance
	for _, from := range u.headers {
		key := from.key()
		for name, value := range env {
			if len(key) >= shortest && strings.Contains(value, key) {
				return fmt.Errorf("upstream %s: the containers' variable %s holds its key, which is to stay outside: leave that variable out, or give it a dummy", u.name, name)
			}
		}
	}
	return nil
}

// Variable returns the name and the value of the one that tells a job of u.
func (u *Upstream) Variable() (name, value string) {
	return "WARMPOOL_UPSTREAM_" + strings.ToUpper(strings.ReplaceAll(u.name, "-", "_")), "http://" + upstreamAddress + "/" + u.name
}

// target returns where a request goes, given the rest of its path as it was sent.
func (u *Upstream) target(escapedPath, query string) (*url.URL, error) {
	to := *u.base
	to.RawPath, to.RawQuery = u.base.EscapedPath()+escapedPath, query
	var err error
	if to.Path, err = url.PathUnescape(to.RawPath); err != nil || climbs(escapedPath) {
		return nil, errors.New("its path could lead out of the upstream's URL")
	}
	return &to, nil
}

// pathAsSent is EscapedPath, which would decode a %2F if another byte should have been escaped.
func pathAsSent(u *url.URL) string {
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	return unescaped.ReplaceAllStringFunc(u.RawPath, url.PathEscape)
}

var (
	unescaped     = regexp.MustCompile(`[^\w.~!$&'()*+,;=:@\[\]%/-]`)
	percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	// upwards finds ".." as any server may read it: between either kind of slash, before
	// parameters or a cut, with white space, or in the dots that Unicode folds to it.
	upwards = regexp.MustCompile(`(^|[/\\／＼])[\s\x00]*([.．․][\s\x00]*[.．․]|‥)[.\s]*($|[/\\／＼;?#\x00])`)
)

// climbs also looks at what a server finds that decodes a path more than once.
func climbs(path string) bool {
	const maxDecodings = 8
	for range maxDecodings {
		decoded := percentEscape.ReplaceAllStringFunc(path, func(escape string) string {
			b, _ := url.PathUnescape(escape)
			return b
		})
		if upwards.MatchString(path) || decoded == path {
			return upwards.MatchString(path)
		}
		path = decoded
	}
	return true
}

// localLocation turns a redirect within the upstream into one that the job can follow.
func (u *Upstream) localLocation(to *url.URL) string {
	rest, below := strings.CutPrefix(to.EscapedPath(), u.base.EscapedPath())
	if !below || rest != "" && rest[0] != '/' || to.Scheme != u.base.Scheme || to.Host != u.base.Host {
		return to.String()
	}
	_, local := u.Variable()
	return local + rest + (&url.URL{RawQuery: to.RawQuery, Fragment: to.Fragment}).String()
}
