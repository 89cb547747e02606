package security

import (
	_ "crypto/sha256" // A digest parses only if its hash is linked in.
	_ "crypto/sha512"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/distribution/reference"
)

const (
	hubRegistry = "docker.io"
	maxImageRef = 1024 // longer than any valid reference
)

// imageID matches what an engine may take for an image's id, or a prefix of
// one. Such a reference can select any local image, whatever its name.
var imageID = regexp.MustCompile(`^(sha256:)?[0-9a-f]+$`)

// CheckImage refuses a malformed reference, and one that AllowImages, if set,
// does not cover.
func (p Policy) CheckImage(ref string) error {
	patterns, err := parseImagePatterns(p.AllowImages)
	if err != nil {
		return err
	}
	img, err := parseImage(ref)
	if err != nil {
		return refuse("image %.100q is not a valid reference (%w); write it as NAME[:TAG], such as python:3.13-slim", ref, err)
	}
	if len(patterns) == 0 {
		return nil
	}
	for _, pattern := range patterns {
		if pattern.covers(img) {
			return nil
		}
	}
	return refuse("image %q is not on the allow-list (%s); add it with --allow-image %s", ref, strings.Join(p.AllowImages, ", "), ref)
}

// image is a normalised reference, or a pattern for some.
type image struct {
	text                        string // as written
	registry, repo, tag, digest string
}

func parseImage(ref string) (image, error) {
	if len(ref) > maxImageRef {
		return image{}, errors.New("too long")
	}
	parsed, err := reference.ParseAnyReference(ref)
	if err != nil {
		return image{}, err
	}
	img := image{text: ref, tag: "latest"}
	if named, ok := parsed.(reference.Named); ok {
		img.registry, img.repo = strings.ToLower(reference.Domain(named)), reference.Path(named)
	}
	if tagged, ok := parsed.(reference.Tagged); ok {
		img.tag = tagged.Tag()
	}
	if digested, ok := parsed.(reference.Digested); ok {
		img.digest = digested.Digest().String()
	}
	return img, nil
}

func parseImagePatterns(texts []string) ([]image, error) {
	var patterns []image
	var errs []error
	for _, text := range texts {
		pattern, err := parseImagePattern(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("bad image pattern %q (%w): write a reference with * for any text, such as python:* or ghcr.io/acme/*", text, err))
		}
		patterns = append(patterns, pattern)
	}
	return patterns, errors.Join(errs...)
}

func parseImagePattern(text string) (image, error) {
	// A digit is valid wherever a * is: in a host, a port, a path and a tag.
	sample, err := parseImage(strings.ReplaceAll(text, "*", "0"))
	if err != nil {
		return image{}, err
	}
	name, digest, _ := strings.Cut(text, "@")
	if strings.Contains(digest, "*") {
		return image{}, errors.New("a digest cannot hold a *")
	}
	p := image{text: text, registry: hubRegistry, tag: "*", digest: sample.digest}
	if i := strings.LastIndexByte(name, ':'); i > strings.LastIndexByte(name, '/') {
		name, p.tag = name[:i], name[i+1:]
	}
	if name == "*" {
		p.registry, p.repo = "*", "*"
		return p, nil
	}
	p.repo = name
	if first, rest, ok := strings.Cut(name, "/"); ok && isRegistry(first) {
		p.repo = rest
		if first != "index."+hubRegistry {
			p.registry = strings.ToLower(first)
		}
	}
	if p.registry == hubRegistry && p.repo != "*" && !strings.Contains(p.repo, "/") {
		p.repo = "library/" + p.repo
	}
	return p, nil
}

// isRegistry applies the engines' rule for the first component of a name.
func isRegistry(s string) bool {
	return s == "localhost" || strings.ContainsAny(s, ".:") || s != strings.ToLower(s)
}

func (p image) covers(img image) bool {
	switch {
	case p.text == "*" || p.text == img.text:
		return true
	case imageID.MatchString(img.text), !glob(p.registry, img.registry), !glob(p.repo, img.repo):
		return false
	case p.digest != "":
		return p.digest == img.digest
	case img.digest != "":
		return p.tag == "*"
	default:
		return glob(p.tag, img.tag)
	}
}

// globText hides the slash, at which path.Match stops a *, and the bracket of
// an IPv6 registry. A reference holds neither of the replacements.
var globText = strings.NewReplacer("/", " ", "[", "(")

func glob(pattern, s string) bool {
	ok, err := path.Match(globText.Replace(pattern), globText.Replace(s))
	return ok && err == nil
}
