package docker

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// checkRunnable refuses an image of an architecture that the engine cannot
// emulate. Its containers would start, and vanish before they could say why.
func (c *conn) checkRunnable(ctx context.Context, img driver.Image) error {
	if c.isNative(img) {
		return nil
	}
	version, err := c.api.ServerVersion(ctx)
	if err != nil || version.Arch == img.Arch {
		return c.explain(err)
	}
	const nobody = 65534
	said, err := c.tryGuest(ctx, &driver.Plan{Image: img, UID: nobody, GID: nobody}) // engines do not list their emulators
	if strings.Contains(strings.ToLower(fmt.Sprint(said, err)), "exec format error") {
		return fmt.Errorf("it is for %s, and the engine runs on %s with no emulator for that: "+
			"ask for --platform linux/%[2]s, or register QEMU with binfmt_misc on the engine's machine", img.Arch, version.Arch)
	}
	if err != nil {
		return fmt.Errorf("try %s on the engine's %s: %w", img.Arch, version.Arch, err)
	}
	return nil
}

// isNative reports whether img is certain to run, with no question to the engine.
func (c *conn) isNative(img driver.Image) bool { return !c.info.Remote && img.Arch == runtime.GOARCH }
