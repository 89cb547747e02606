package server

import (
	"context"

	"github.com/warmpool/warmpool/internal/service/api"
)

const workspacePath = "/v1/workspaces/{name}"

func (s *server) workspaceRoutes() []route {
	named := func(id, at, summary string, h handler) route {
		return route{id: id, at: at, summary: summary, params: []*api.Param{nameParam}}.with(h)
	}
	action := func(do func(api.Workspaces, context.Context, string) (api.Workspace, error)) handler {
		return answer(func(c *call) (api.Workspace, error) { return do(s.svc, c.ctx(), c.name()) })
	}
	return []route{
		route{id: "listWorkspaces", at: "GET /v1/workspaces", summary: "List the workspaces"}.
			with(answer(func(c *call) (list api.WorkspaceList, err error) {
				list.Workspaces, err = s.svc.List(c.ctx())
				return list, err
			})),
		named("createWorkspace", "PUT "+workspacePath, "Get the workspace of that name, or make it",
			exchange(maxSmallBody, func(c *call, options api.WorkspaceOptions) (api.Workspace, error) {
				return s.svc.Create(c.ctx(), c.name(), options)
			})),
		named("getWorkspace", "GET "+workspacePath, "Describe a workspace", action(api.Workspaces.Get)),
		named("deleteWorkspace", "DELETE "+workspacePath, "Remove a workspace and its saved files",
			answer(func(c *call) (none, error) { return none{}, s.svc.Delete(c.ctx(), c.name()) })),
		named("keepAlive", "POST "+workspacePath+"/keepalive", "Start a workspace, or put off its idle timeout", action(api.Workspaces.KeepAlive)),
		named("checkpoint", "POST "+workspacePath+"/checkpoint", "Save a workspace's files now", action(api.Workspaces.Checkpoint)),
		named("stop", "POST "+workspacePath+"/stop", "Save a workspace's files and destroy its container", action(api.Workspaces.Stop)),
		named("resume", "POST "+workspacePath+"/resume", "Start a workspace, even a paused or a lost one",
			optional(exchange(maxSmallBody, func(c *call, options api.ResumeOptions) (api.Workspace, error) {
				if options.Force {
					return s.svc.ForceResume(c.ctx(), c.name())
				}
				return s.svc.Resume(c.ctx(), c.name())
			}))),
		named("fork", "POST "+workspacePath+"/fork", "Copy a workspace to a new one",
			exchange(maxSmallBody, func(c *call, to api.NewName) (api.Workspace, error) {
				return s.svc.Fork(c.ctx(), c.name(), to.Name)
			})),
		named("snapshot", "POST "+workspacePath+"/snapshot", "Copy a workspace's files to a new snapshot",
			exchange(maxSmallBody, func(c *call, options api.SnapshotOptions) (api.Snapshot, error) {
				return s.svc.Snapshot(c.ctx(), c.name(), options)
			})),
		route{id: "listSnapshots", at: "GET /v1/snapshots", summary: "List the snapshots"}.
			with(answer(func(c *call) (list api.SnapshotList, err error) {
				list.Snapshots, err = s.svc.Snapshots(c.ctx())
				return list, err
			})),
		named("deleteSnapshot", "DELETE /v1/snapshots/{name}", "Remove a snapshot",
			answer(func(c *call) (none, error) { return none{}, s.svc.DeleteSnapshot(c.ctx(), c.name()) })),
	}
}
