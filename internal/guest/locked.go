//go:build linux

package main

import (
	"cmp"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/guest/modes"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// After `chmod 000 .` or `chmod -R 644 .` nothing could start in the workdir, and even
// `chmod 755 .` needs to search it. So a call that starts there is lent that permission.

// unlockWorkdir makes the workdir searchable for a call that starts at dir. It
// returns nil if there is no need, or no way: the call then fails by itself.
func (g *guest) unlockWorkdir(dir string) *modes.Loan {
	var stat unix.Stat_t
	if g.ownWorkdir == "" || !paths.Within(dir, g.workdir) ||
		unix.Stat(g.ownWorkdir, &stat) != nil || !modes.Needed(&stat, unix.S_IXUSR) {
		return nil
	}
	loan, _ := modes.Lend(unix.AT_FDCWD, g.ownWorkdir, unix.S_IXUSR)
	return loan
}

// unlockForCommand is unlockWorkdir for the folder that cmd starts in.
func (g *guest) unlockForCommand(cmd *wire.Exec) *modes.Loan {
	dir := cmd.Dir
	if cmd.State != nil {
		dir = cmp.Or(dir, cmd.State.Dir)
	}
	return g.unlockWorkdir(g.resolve(dir))
}

// unlockForFile is unlockWorkdir for a file call. It also returns the name to use.
func (g *guest) unlockForFile(req *wire.Request) (string, *modes.Loan) {
	name := g.resolve(req.Path)
	if (req.Op == wire.OpStat || req.Op == wire.OpLstat) && (req.Path == "." || strings.TrimRight(name, "/") == g.workdir) {
		return path.Clean(name), nil // so it shows the user's own mode
	}
	return name, g.unlockWorkdir(name)
}
