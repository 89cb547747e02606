package guestbin

import (
	"fmt"
	"strings"
)

var archAliases = strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64")

// ParsePlatform spells [OS/]ARCH[/VARIANT] as images do, and refuses one that has no guest.
// An empty platform gives empty results.
func ParsePlatform(platform string) (normal, arch string, err error) {
	if platform == "" {
		return "", "", nil
	}
	normal = archAliases.Replace(strings.ToLower(platform))
	if !strings.Contains(normal, "/") {
		normal = "linux/" + normal
	}
	parts := strings.Split(normal, "/")
	if parts[0] != "linux" {
		return "", "", fmt.Errorf("platform %s: only linux is supported", platform)
	}
	if _, err := Load(parts[1]); err != nil {
		return "", "", fmt.Errorf("platform %s: %w", platform, err)
	}
	return normal, parts[1], nil
}
