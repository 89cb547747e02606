package pool

import (
	"cmp"
	"fmt"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
)

// A workspace keeps its user and its folders when its image's change, since its
// files name them: a virtual environment does. What the pool's Spec states, wins.

// recorded returns a stored layout, or for the first release's none, what that gave
// a workspace of this pool. It took nothing from the image but root's HOME.
func (p *Pool) recorded(layout sandbox.Layout) sandbox.Layout {
	if layout.Workdir != "" || !p.Boundary().Isolated {
		return layout
	}
	spec := p.current().Spec
	layout = sandbox.Layout{User: spec.User, Workdir: cmp.Or(spec.Workdir, container.DefaultWorkdir), Home: container.DefaultHome}
	if now := p.Info().Spec; now.WritableRoot && p.Boundary().UID == 0 {
		layout.Home = now.Home
	}
	return layout
}

// keeping returns the variant that is like v, whose pool is p, but has the layout.
func (v variant) keeping(p *Pool, layout sandbox.Layout) variant {
	if !p.Boundary().Isolated {
		return v
	}
	layout = p.recorded(layout)
	stated, now := p.current().Spec, p.Info().Spec
	if stated.User == "" && !stated.RootAccess && len(stated.Mounts) == 0 && layout.User != now.User {
		uid, gid := sandbox.CallerIDs()
		v.user = cmp.Or(layout.User, fmt.Sprint(uid, ":", gid))
	}
	if stated.Workdir == "" && layout.Workdir != now.Workdir {
		v.workdir = layout.Workdir
	}
	if stated.Home == "" && (layout.Home != now.Home || v.user != "") {
		v.home = layout.Home
	}
	return v
}
