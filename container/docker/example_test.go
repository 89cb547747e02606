package docker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// A pool on an engine other than the default one.
func ExampleEngine() {
	engine := docker.Engine{Host: "unix:///run/sandbox/docker.sock"}
	p, err := pool.New(context.Background(), pool.Config{Engine: engine})
	if err != nil {
		log.Print(err)
		return
	}
	defer p.Close()

	info := p.Info()
	fmt.Printf("Docker %s at %s has %d CPUs\n", info.Version, info.Endpoint, info.CPUs)
}
