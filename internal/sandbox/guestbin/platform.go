package guestbin

import (
	"fmt"
	"strings"

	"github.com/containerd/platforms"
)

// ParsePlatform spells [OS/]ARCH[/VARIANT] as images do, and refuses one that has no guest.
// An empty platform gives empty results.
func ParsePlatform(platform string) (normal, arch string, err error) {
	if platform == "" {
		return "", "", nil
	}
	if !strings.Contains(platform, "/") {
		platform = "linux/" + platform // and not this machine's system
	}
	parsed, err := platforms.Parse(platform)
	if err != nil {
		return "", "", fmt.Errorf("platform %w", err)
	}
	if parsed.OS != "linux" {
		return "", "", fmt.Errorf("platform %s: only linux is supported", platform)
	}
	if _, err := Load(parsed.Architecture); err != nil {
		return "", "", fmt.Errorf("platform %s: %w", platform, err)
	}
	return platforms.Format(parsed), parsed.Architecture, nil
}
