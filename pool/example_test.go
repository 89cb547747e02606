package pool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

func Example() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Config{Spec: container.Spec{Image: "python:3.13-slim"}, MinIdle: 2, MaxSize: 8})
	if err != nil {
		log.Print(err)
		return
	}
	defer p.Close()

	res, err := p.Run(ctx, container.Command("python3", "-c", "print(6 * 7)"))
	switch {
	case errors.Is(err, container.ErrNotRun):
		log.Print("safe to try again: ", err)
	case err != nil:
		log.Print("it may have run: ", err)
	default:
		fmt.Printf("%s: %s", res.Status, res.Stdout)
	}
}

// A lease keeps its files from one call to the next.
func ExamplePool_Acquire() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Config{CommandTimeout: 5 * time.Second})
	if err != nil {
		log.Print(err)
		return
	}
	defer p.Close()

	evaluate := func(code string) ([]byte, error) {
		lease, err := p.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer lease.Release()

		if err := lease.WriteFile(ctx, "src/main.py", []byte(code), 0o644); err != nil {
			return nil, err
		}
		res, err := lease.Exec(ctx, container.Shell("python3 src/main.py > out.json"))
		if err != nil {
			return nil, err
		}
		if res.Status != container.StatusOK {
			return nil, fmt.Errorf("main.py: %s: %s", res.Status, res.Stderr)
		}
		return lease.ReadFile(ctx, "out.json")
	}
	data, err := evaluate("print([1, 2, 3])")
	fmt.Println(string(data), err)
}

// Variables last from one cell to the next, and the code calls an API whose key it never sees.
func ExampleLease_RunCode() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Config{Spec: container.Spec{Upstreams: map[string]container.Upstream{
		"shop": {URL: "https://api.example.com/v1", HeaderEnv: map[string]string{"Authorization": "Bearer SHOP_KEY"}},
	}}})
	if err != nil {
		log.Print(err)
		return
	}
	defer p.Close()
	lease, err := p.Acquire(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer lease.Release()

	for _, code := range []string{
		"import json, os, urllib.request",
		"orders = json.load(urllib.request.urlopen(os.environ['WARMPOOL_UPSTREAM_SHOP'] + '/orders'))",
		"len(orders)",
	} {
		switch res, err := lease.RunCode(ctx, container.Cell{Code: code}); {
		case err != nil:
			log.Print(err)
		case res.Exception != nil:
			log.Print(res.Exception.Traceback)
		case len(res.Results) > 0:
			fmt.Printf("%s\n", res.Results[0]["text/plain"])
		}
	}
}
