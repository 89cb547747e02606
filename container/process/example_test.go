//go:build linux

package process_test

import (
	"context"
	"fmt"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/process"
	"github.com/warmpool/warmpool/pool"
)

// A test of a program that uses a pool needs no Docker.
func ExampleEngine() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Config{Engine: process.Engine{}})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer p.Close()

	res, err := p.Run(ctx, container.Shell("echo $((6 * 7))"))
	fmt.Printf("isolated: %v, error: %v, output: %s", p.Boundary().Isolated, err, res.Stdout)
	// Output: isolated: false, error: <nil>, output: 42
}
