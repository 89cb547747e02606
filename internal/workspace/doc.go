// Package workspace is the life of a workspace: a container with a name, whose
// files outlast it. Package pool gives it its containers and its public face.
//
// One rule shapes it. A workspace's files are destroyed only on request, by the
// retention period, or after a save that holds them. A container that is slow,
// paused or out of reach is not dead.
//
// So nothing is ever removed from the engine on a guess. The record says which
// container holds the files, and one write of it turns that container into a
// leftover, which holds nothing of value and is removed as often as it takes. A
// crash or a failure before that write changes nothing, and one after it leaves only
// tidying up. Any other container is removed only off volumes that stay, or by force.
//
// state.go has the states and the table of transitions.
package workspace
