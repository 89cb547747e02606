// Package kubernetes makes each container a pod, and leaves its placement to
// the cluster. Pods meet the restricted Pod Security Standard, and get no token.
//
// A pod has three containers. "deliver" runs first, and receives the guest
// through an exec. "main" runs the guest and the commands. The relay, "door",
// takes the exec that is the stream, and hands it to the guest. An exec cannot choose
// its user, so only a container of its own puts that process out of the commands' reach.
//
// The network and the pids limit belong to the cluster, and are established by
// experiment. docs/guides/kubernetes.md says how, and what the cluster must provide.
package kubernetes
