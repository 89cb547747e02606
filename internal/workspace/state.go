package workspace

import "fmt"

// state says where a workspace's newest files are.
type state string

const (
	unopened    state = "unopened"    // only its record has been read, and another process may have it
	stopped     state = "stopped"     // in its save
	running     state = "running"     // in its container, which takes calls
	stopping    state = "stopping"    // in its container, which takes none
	unreachable state = "unreachable" // in its container, which may be paused, silent, behind an outage or gone
	onVolumes   state = "on volumes"  // on its volumes, whose container is gone
	lost        state = "lost"        // gone with its container, so that only its save is left
	removed     state = "removed"
)

// event is what moves a workspace from one state to another.
type event string

const (
	opened        event = "opened"
	connected     event = "connected"
	disconnected  event = "disconnected"
	stopBegun     event = "stop begun"
	stopFailed    event = "stop failed"
	stopDone      event = "stop done"
	containerGone event = "container gone"
	filesGone     event = "files gone"
	deleted       event = "deleted"
)

// transitions is all that can happen to a workspace. A container's files are dropped
// only by stopDone, which follows a save, and by deleted. Even lost is not final,
// since it is the engine's word.
var transitions = map[state]map[event]state{
	unopened:    {opened: stopped, disconnected: unreachable, deleted: removed},
	stopped:     {connected: running, deleted: removed},
	running:     {disconnected: unreachable, stopBegun: stopping, deleted: removed},
	stopping:    {stopDone: stopped, stopFailed: running, disconnected: unreachable},
	unreachable: {connected: running, containerGone: onVolumes, filesGone: lost, deleted: removed},
	onVolumes:   {connected: running, disconnected: unreachable, filesGone: lost, deleted: removed},
	lost:        {connected: running, disconnected: unreachable, containerGone: onVolumes, filesGone: lost, deleted: removed},
}

// move changes the state. It needs w.mu, and w.changing once the workspace has been opened.
func (w *Workspace) move(e event) {
	next, ok := transitions[w.state][e]
	if !ok {
		panic(fmt.Sprintf("workspace %s: %q while it is %s", w.name, e, w.state))
	}
	w.state = next
	w.wakeUp()
}
