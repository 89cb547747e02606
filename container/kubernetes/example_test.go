package kubernetes_test

import (
	"context"
	"fmt"
	"log"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/pool"
)

func ExampleEngine() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Config{
		Engine:  kubernetes.Engine{Namespace: "warmpool-sandboxes", Tolerations: []string{"sandboxes:NoSchedule"}},
		Spec:    container.Spec{Image: "python:3.13-slim"},
		MinIdle: 20, MaxSize: 200,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	res, err := p.Run(ctx, container.Command("python3", "-c", "print(6 * 7)"))
	fmt.Println(string(res.Stdout), err)
}
