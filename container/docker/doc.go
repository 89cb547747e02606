// Package docker runs containers on Docker or Podman, through Docker's API.
//
// The guest reaches the engine through the same API: it is copied into a volume
// named after its hash, which every container mounts read-only. So the engine
// may be on another machine, or in a virtual one.
package docker
