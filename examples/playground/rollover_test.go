package main

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/pool"
)

// It runs under hack/with-engine, which names the engine and has the images.
func TestARolloverUnderLoadFailsNoRequestOnARealEngine(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs an engine")
	}
	host := os.Getenv("DOCKER_HOST")
	if host == "" {
		t.Fatal("DOCKER_HOST is not set: run this under hack/with-engine, or with -short")
	}
	if out, err := exec.Command("../../hack/load-images", "python").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r := start(t, pool.Config{
		Engine: docker.Engine{Host: host}, MinIdle: 2, MaxSize: 3, MaxWaiting: 16,
		Spec: container.Spec{Image: "warmpool-test/debian:1", Pull: container.PullNever, Preload: "python"},
	})
	const hasAnotherPython = "import os; print(os.path.exists('/opt/python3.8'))"
	loaded, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 12 {
		callers.Go(func() {
			for loaded.Err() == nil && !t.Failed() {
				want(t, r.post(hasAnotherPython), `200 {"status":"ok"`)
			}
		})
	}
	for _, next := range []struct{ image, says string }{{"warmpool-test/python:1", "True"}, {"warmpool-test/debian:1", "False"}} {
		if err := r.rollOver(t.Context(), next.image); err != nil {
			t.Fatal(err)
		}
		for range 10 {
			want(t, r.post(hasAnotherPython), next.says)
		}
	}
	if stats := r.pool.Stats(); stats.Refused > 0 || stats.Destroyed[pool.CauseUpdated] == 0 {
		t.Errorf("got %+v", stats)
	}
}
