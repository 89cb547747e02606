package security

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	hexID  = strings.Repeat("ab", 32)
	digest = "@sha256:" + hexID
)

func checkImage(pattern, ref string) error {
	return Policy{AllowImages: []string{pattern}}.CheckImage(ref)
}

func TestImagePatternsMatchNormalisedNames(t *testing.T) {
	for pattern, tt := range map[string]struct{ allowed, refused []string }{
		"python:*": {
			[]string{"python", "python:3", "library/python:3", "index.docker.io/library/python:3", "python" + digest},
			[]string{"evil/python:3", "evil.io/python:3", "python3", "python/x", "python:5000/x", "evil.io/library/python"},
		},
		"python":               {[]string{"python", "python:3"}, []string{"pythons"}},
		"python:latest":        {[]string{"python"}, []string{"python:3", "python" + digest}},
		"python:3.*-slim":      {[]string{"python:3.13-slim"}, []string{"python:3.13", "python:3.13-slim" + digest}},
		"python" + digest:      {[]string{"python:3" + digest}, []string{"python", "node" + digest, "python@sha256:" + strings.Repeat("0", 64)}},
		"py*":                  {[]string{"pypy:3"}, []string{"py/evil", "py.evil.io/x"}},
		"acme/*":               {[]string{"docker.io/acme/a:1"}, []string{"acme", "acme.io/a", "acmes/a"}},
		"*/python":             {[]string{"acme/python"}, []string{"evil.io/python"}},
		"docker.io/*":          {[]string{"python", "acme/a"}, []string{"ghcr.io/a"}},
		"index.docker.io/node": {[]string{"node:22"}, []string{"acme/node"}},
		"ghcr.io/acme/*":       {[]string{"ghcr.io/acme/a/b:1", "GHCR.io/acme/a"}, []string{"ghcr.io/acme", "ghcr.io.evil.io/acme/a", "ghcr.io:1/acme/a"}},
		"*.acme.io/*":          {[]string{"eu.acme.io/a"}, []string{"evil.io/eu.acme.io/a"}},
		"localhost:*/a":        {[]string{"localhost:5000/a:1"}, []string{"localhost/a"}},
		"[::1]:5000/*":         {[]string{"[::1]:5000/a"}, []string{"[::2]:5000/a"}},
		"*:stable":             {[]string{"ghcr.io/a/b:stable"}, []string{"debian"}},
		"library/*":            {[]string{"debian", "cafe:latest"}, []string{hexID, hexID[:12], "sha256:" + hexID, "sha256:abab"}},
		"sha256:" + hexID:      {[]string{"sha256:" + hexID}, []string{"python"}},
		"*":                    {[]string{"ghcr.io/a/b" + digest, hexID}, nil},
	} {
		t.Run(pattern, func(t *testing.T) {
			for _, ref := range tt.allowed {
				if err := checkImage(pattern, ref); err != nil {
					t.Error(err)
				}
			}
			for _, ref := range tt.refused {
				wantRefusal(t, checkImage(pattern, ref), "--allow-image "+ref)
			}
		})
	}
}

func TestMalformedImagesAreRefused(t *testing.T) {
	for _, ref := range []string{"", "Python", "a b", "-rm", "a:", "a\n", "python:*", "../a", "https://a.io/b", "a@sha256:1", strings.Repeat("a", 1<<20)} {
		wantRefusal(t, Policy{}.CheckImage(ref), "not a valid reference")
	}
}

func TestRepositoryPatternCoversThatRepositoryAlone(t *testing.T) {
	names := rapid.StringMatching(`(docker\.io/|x\.io/|x\.io:1/|localhost/)?(library/|x/)?[xy]`)
	rapid.Check(t, func(t *rapid.T) {
		pattern, ref := names.Draw(t, "pattern"), names.Draw(t, "ref")
		a, errA := parseImage(pattern)
		b, errB := parseImage(ref)
		if err := errors.Join(errA, errB); err != nil {
			t.Fatal(err)
		}
		same := a.registry == b.registry && a.repo == b.repo
		if err := checkImage(pattern+":*", ref+":1"); (err == nil) != same {
			t.Fatalf("got %v; same repository: %v", err, same)
		}
	})
}

func FuzzImagePattern(f *testing.F) {
	f.Add("python:*", "docker.io/library/python:3")
	f.Add("ghcr.io/*"+digest, "ghcr.io/a/b:1"+digest)
	f.Add("[::1]:5000/a", "[::1]:5000/a")
	f.Fuzz(func(t *testing.T, pattern, ref string) {
		got, err := parseImage(ref)
		if err == nil && checkImage(ref, ref) != nil {
			t.Errorf("%q does not cover itself", ref)
		}
		if checkImage(pattern, ref) != nil {
			return
		}
		if err != nil {
			t.Fatalf("%q allowed the malformed %q", pattern, ref)
		}
		if want, err := parseImage(pattern); err == nil && (got.registry != want.registry || got.repo != want.repo) {
			t.Errorf("%q, with no wildcard, covers %q", pattern, ref)
		}
	})
}
