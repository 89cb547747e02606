package server

import (
	"context"
	"io"
	"net/http"

	"github.com/warmpool/warmpool/internal/service/api"
)

var (
	snapshotParam = (&api.Param{Name: "snapshot", Doc: "The snapshot to compare with.", Type: "string", Pattern: namePattern,
		Want: "a snapshot's name", Valid: func(text string) bool { return text != "" }}).Must()

	poolParam        = api.TextParam("pool", "The pool that it takes containers from.", `^.+$`, "a pool's name")
	imageParam       = api.TextParam("image", "An image that the server allows, in place of a pool.", `^.+$`, "an image's name")
	idleTimeoutParam = durationParam("idle_timeout", "Stop it when unused for so long.")
	maxLifetimeParam = durationParam("max_lifetime", "Stop it so long after each start.")
	temporaryParam   = api.BoolParam("temporary", "Remove it, with its files, when the server ends.")
)

func durationParam(name, doc string) *api.Param {
	return &api.Param{
		Name: name, Doc: doc, Type: "string", Pattern: durationPattern,
		Want:  `a duration above zero such as 30s or 5m, a number of seconds, or none`,
		Valid: func(text string) bool { return new(api.Duration).UnmarshalText([]byte(text)) == nil },
	}
}

// saveRoutes compare, restore, move and verify saved files.
func (s *server) saveRoutes() []route {
	export := func(id, at, summary string, write func(api.Saves, context.Context, string, io.Writer) error) route {
		return route{
			id: id, at: at, summary: summary, params: []*api.Param{nameParam},
			returns: content{api.MediaTar: nil, api.MediaFrames: nil},
			handle: func(c *call) error {
				return c.download(http.StatusOK, api.MediaTar, func(w io.Writer) error { return write(s.svc, c.ctx(), c.name(), w) })
			},
		}
	}
	return []route{
		route{id: "diff", at: "GET " + workspacePath + "/diff", summary: "List what has changed since a snapshot", params: []*api.Param{nameParam, snapshotParam}}.
			with(answer(func(c *call) (list api.ChangeList, err error) {
				list.Changes, err = s.svc.Diff(c.ctx(), c.name(), c.text(snapshotParam))
				return list, err
			})),
		route{id: "restore", at: "POST " + workspacePath + "/restore", summary: "Put a snapshot's files back, and keep the present ones as another", params: []*api.Param{nameParam}}.
			with(exchange(maxSmallBody, func(c *call, options api.RestoreOptions) (api.Restored, error) {
				return s.svc.Restore(c.ctx(), c.name(), options)
			})),
		export("exportWorkspace", "GET "+workspacePath+"/export", "Save a workspace, and download its files", api.Saves.Export),
		export("exportSnapshot", "GET /v1/snapshots/{name}/export", "Download a snapshot's files", api.Saves.ExportSnapshot),
		route{
			id: "importWorkspace", at: "POST " + workspacePath + "/import", summary: "Make a workspace from an archive",
			params: []*api.Param{nameParam, poolParam, imageParam, idleTimeoutParam, maxLifetimeParam, temporaryParam},
			takes:  content{api.MediaTar: nil}, limit: savedSizeLimit,
		}.with(answer(s.importWorkspace)),
		route{id: "check", at: "POST /v1/check", summary: "Read every save, and name those that are damaged"}.
			with(answer(func(c *call) (api.CheckReport, error) { return s.svc.Check(c.ctx()) })),
	}
}

func (s *server) importWorkspace(c *call) (api.Workspace, error) {
	options := api.WorkspaceOptions{Pool: c.text(poolParam), Image: c.text(imageParam), Temporary: c.text(temporaryParam) == "true"}
	// These fail only for a parameter that was left out, which stays zero.
	_ = options.IdleTimeout.UnmarshalText([]byte(c.text(idleTimeoutParam)))
	_ = options.MaxLifetime.UnmarshalText([]byte(c.text(maxLifetimeParam)))
	return s.svc.Import(c.ctx(), c.name(), options, c.body)
}
