// Package integration tests warmpool on a real engine: the one at DOCKER_HOST,
// with the images that hack/load-images provides. `make test` sees to both.
package integration
