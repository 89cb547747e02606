package container_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/demux"
)

// One container, with no pool.
func Example() {
	ctx := context.Background()
	template, err := container.Prepare(ctx, docker.Engine{}, container.Spec{Image: "debian:13", Memory: 128 << 20}, container.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer template.Close()

	c, err := template.Start(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()

	cmd := container.Shell("sort | uniq -c")
	cmd.Stdin = strings.NewReader("b\na\nb\n")
	cmd.Timeout = 5 * time.Second
	cmd.MaxOutput, cmd.Keep = 4096, demux.Tail
	res, err := c.Exec(ctx, cmd)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("%s after %v:\n%s", res.Status, res.Duration, res.Stdout)
}
