package pool_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/pool/pooltest"
)

// These examples run in memory. Leave out Engine, and they run on Docker.

var ctx = context.Background()

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func engine() *pooltest.Engine {
	e := new(pooltest.Engine)
	e.Handle("sleep", pooltest.Hang)
	e.Handle("cat", func(_ context.Context, cmd *pooltest.Command) pooltest.Exit {
		must(io.Copy(cmd.Stdout, cmd.Stdin))
		return 0
	})
	return e
}

func ExamplePool_Update() {
	p := must(pool.New(ctx, pool.Config{Engine: engine(), Spec: container.Spec{Image: "app:1"}}))
	defer p.Close()
	before := must(p.Acquire(ctx))
	defer before.Release()

	config := p.Config()
	config.Spec.Image = "app:2"
	check(p.Update(ctx, config))

	after := must(p.Acquire(ctx))
	defer after.Release()
	fmt.Println(before.Info().Spec.Image, after.Info().Spec.Image)
	// Output: app:1 app:2
}

func ExamplePool_WaitReady() {
	p := must(pool.New(ctx, pool.Config{Engine: engine(), MinIdle: 3}))
	defer p.Close()
	check(p.WaitReady(ctx))
	fmt.Println(p.Stats().Idle)
	// Output: 3
}

func ExamplePool_TryAcquire() {
	p := must(pool.New(ctx, pool.Config{Engine: engine(), MaxSize: 1}))
	defer p.Close()
	lease := must(p.TryAcquire(ctx))
	defer lease.Release()

	_, err := p.TryAcquire(ctx)
	fmt.Println(errors.Is(err, pool.ErrExhausted), p.Stats().Refused)
	// Output: true 1
}

func ExampleConfig_maxWaiting() {
	p := must(pool.New(ctx, pool.Config{Engine: engine(), MaxSize: 1, MaxWaiting: 1}))
	defer p.Close()
	must(p.Acquire(ctx))

	errs := make(chan error, 2)
	for range 2 {
		go func() { _, err := p.Acquire(ctx); errs <- err }()
	}
	fmt.Println(<-errs) // the other one waits
	// Output: the pool is exhausted: all 1 containers are in use, and 1 callers wait
}

func ExampleManager_Shutdown() {
	m := must(pool.NewManager(ctx, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Engine: engine()}}}))
	lease := must(must(m.Pool("")).Acquire(ctx))
	go func() {
		defer lease.Release()
		fmt.Println(must(lease.Exec(ctx, container.Command("cat"))).Status)
	}()

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	fmt.Println(m.Shutdown(ctx))
	// Output:
	// ok
	// <nil>
}

func ExampleManager_Update() {
	e := engine()
	config := pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Engine: e}}}
	m := must(pool.NewManager(ctx, config))
	defer m.Close()

	config.Pools["node"] = pool.Config{Engine: e, Spec: container.Spec{Image: "node:22"}}
	check(m.Update(ctx, config))
	fmt.Println(must(m.Pool("node")).Info().Spec.Image)
	// Output: node:22
}

// A function that takes a Sandbox works on a lease and in a workspace.
func ExampleSandbox() {
	save := func(in pool.Sandbox, name, text string) error {
		return errors.Join(in.WriteFile(ctx, name+".new", []byte(text), 0o644), in.Rename(ctx, name+".new", name))
	}
	p := must(pool.New(ctx, pool.Config{Engine: engine()}))
	defer p.Close()
	lease := must(p.Acquire(ctx))
	defer lease.Release()

	check(save(lease, "notes", "one two three"))
	fmt.Println(must(lease.Lstat(ctx, "notes")).Size())
	must(lease.ReadRange(ctx, "notes", 4, 3, os.Stdout))
	_, err := lease.ReadLink(ctx, "notes.new")
	fmt.Println("", errors.Is(err, fs.ErrNotExist))
	// Output:
	// 13
	// two true
}

func ExampleLease_Spawn() {
	p := must(pool.New(ctx, pool.Config{Engine: engine()}))
	defer p.Close()
	lease := must(p.Acquire(ctx))
	defer lease.Release()

	cat := must(lease.Spawn(ctx, container.Command("cat")))
	fmt.Fprintln(cat.Stdin, "hello")
	fmt.Print(must(bufio.NewReader(cat.Stdout).ReadString('\n')))
	check(cat.Stdin.Close())
	fmt.Println(must(cat.Wait()).Status)

	sleeper := must(lease.Spawn(ctx, container.Command("sleep", "1000")))
	check(sleeper.Signal(ctx, "INT"))
	fmt.Println(must(sleeper.Wait()).Signal)
	// Output:
	// hello
	// ok
	// SIGINT
}

// A cancelled command gets SIGTERM, and WaitDelay in which to clean up.
func ExampleLease_Spawn_cancel() {
	p := must(pool.New(ctx, pool.Config{Engine: engine()}))
	defer p.Close()
	lease := must(p.Acquire(ctx))
	defer lease.Release()

	ctx, cancel := context.WithCancel(ctx)
	sleeper := must(lease.Spawn(ctx, container.Cmd{Args: []string{"sleep", "1000"}, WaitDelay: 10 * time.Second}))
	cancel()
	res, err := sleeper.Wait()
	fmt.Println(res.Status, res.Signal, err)
	// Output: canceled SIGTERM context canceled
}

func ExampleLease_FS() {
	p := must(pool.New(ctx, pool.Config{Engine: engine()}))
	defer p.Close()
	lease := must(p.Acquire(ctx))
	defer lease.Release()
	check(lease.WriteFile(ctx, "out/report.txt", []byte("done"), 0o644))

	files := lease.FS(ctx)
	for _, name := range must(fs.Glob(files, "*/*.txt")) {
		fmt.Printf("%s: %s\n", name, must(fs.ReadFile(files, name)))
	}
	// Output: out/report.txt: done
}

type printer struct{}

func (printer) TraceAcquireStart(ctx context.Context) context.Context { return ctx }

func (printer) TraceAcquireEnd(_ context.Context, data pool.TraceAcquireEndData) {
	fmt.Println("acquired", data.ContainerID)
}

func (printer) TraceExecStart(ctx context.Context, data pool.TraceExecStartData) context.Context {
	fmt.Println("running", strings.Join(data.Cmd.Args, " "))
	return ctx
}

func (printer) TraceExecEnd(_ context.Context, data pool.TraceExecEndData) {
	fmt.Println("ended", data.Result.Status)
}

// examples/playground has a Tracer for OpenTelemetry and Prometheus.
func ExampleTracer() {
	p := must(pool.New(ctx, pool.Config{Engine: engine(), Tracer: printer{}}))
	defer p.Close()
	must(p.Run(ctx, container.Command("cat")))
	// Output:
	// acquired pooltest-1
	// running cat
	// ended ok
}
