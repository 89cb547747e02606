package pooltest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/pool/pooltest"
)

func open(engine *pooltest.Engine) *pool.Pool {
	p, err := pool.New(context.Background(), pool.Config{Engine: engine, CommandTimeout: 100 * time.Millisecond})
	if err != nil {
		panic(err)
	}
	return p
}

func Example() {
	engine := new(pooltest.Engine)
	engine.Handle("pytest", pooltest.Reply("1 failed", 1))
	engine.Handle("train", pooltest.Reply("", pooltest.OOM))
	engine.Handle("spin", pooltest.Hang)
	engine.Handle("reboot", pooltest.Reply("", pooltest.Lost))
	p := open(engine)
	defer p.Close()

	for _, program := range []string{"pytest", "train", "spin", "reboot"} {
		res, err := p.Run(context.Background(), container.Command(program))
		fmt.Printf("%q %q %v\n", res.Status, res.Stdout, errors.Is(err, container.ErrUnknownOutcome))
	}
	// Output:
	// "failed" "1 failed" false
	// "oom" "" false
	// "timeout" "" false
	// "" "" true
}

func ExampleHandler() {
	engine := new(pooltest.Engine)
	engine.Handle("shout", func(_ context.Context, cmd *pooltest.Command) pooltest.Exit {
		text, err := cmd.ReadFile(cmd.Args[1])
		if err != nil || cmd.WriteFile(cmd.Args[1], bytes.ToUpper(text), 0) != nil {
			return 1
		}
		return 0
	})
	p := open(engine)
	defer p.Close()

	ctx := context.Background()
	lease, _ := p.Acquire(ctx)
	defer lease.Release()
	_, _ = lease.Exec(ctx, container.Cmd{Args: []string{"shout", "f"}, Files: []container.File{{Name: "f", Data: []byte("hi")}}})
	text, err := lease.ReadFile(ctx, "f")
	fmt.Println(string(text), err)
	// Output: HI <nil>
}

func ExampleEngine_Lose() {
	engine := new(pooltest.Engine)
	p := open(engine)
	defer p.Close()

	lease, _ := p.Acquire(context.Background())
	defer lease.Release()
	engine.Lose(lease.ID())
	_, err := lease.ReadFile(context.Background(), "f")
	fmt.Println(errors.Is(err, container.ErrLost))
	// Output: true
}

func ExampleEngine_onStart() {
	engine := &pooltest.Engine{OnStart: func(context.Context, string) error { return errors.New("the disk is full") }}
	_, err := pool.New(context.Background(), pool.Config{Engine: engine})
	fmt.Println(err)
	// Output: start a container: the disk is full
}
