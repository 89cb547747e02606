package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/pool"
)

func onCluster(ctx context.Context, b *bench) ([]line, error) {
	if os.Getenv("ADMIN_KUBECONFIG") == "" {
		b.note("The `cluster` row was not run: use `make bench-kubernetes`.")
		return nil, nil
	}
	pods := b.size(60, 4)
	p, err := pool.New(ctx, pool.Config{
		Engine: kubernetes.Engine{},
		Spec: container.Spec{
			Image: image, Pull: container.PullNever, Labels: b.labels(), AllowMissing: []string{"network", "pids"},
			Memory: 128 * mib, CPUShares: 10, // so that they fit on a small node
		},
		MaxSize: pods + 1,
	})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	speed, err := podSpeed(ctx, b, p)
	if err != nil {
		return nil, err
	}
	cost, err := podCost(ctx, p, pods)
	return append(speed, cost...), err
}

func podSpeed(ctx context.Context, b *bench, p *pool.Pool) ([]line, error) {
	lease, err := p.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	times, err := interleave(b.size(6, 1),
		timed(b.size(250, 5), func() error { return expect("")(stdoutOf(lease.Exec(ctx, container.Command("/bin/true")))) }),
		timed(b.size(10, 1), func() error {
			return expect("")(output(command(ctx, "kubectl", "exec", lease.ID(), "--container", "main", "--", "/bin/true")))
		}))
	if err != nil {
		return nil, err
	}
	return []line{faster("`/bin/true` on a warm pod", times[0], "`kubectl exec`", times[1], atLeast(30))}, nil
}

// podCost adds pods to a pool that has one, and sees who pays for them.
func podCost(ctx context.Context, p *pool.Pool, pods int) ([]line, error) {
	hold := func() error { _, err := p.Acquire(ctx); return err } // until the pool closes
	if err := hold(); err != nil {
		return nil, err
	}
	before, err := memoryByProgram(ctx)
	if err != nil {
		return nil, err
	}
	const alone = 3
	starts, err := timed(alone, hold)()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := spread(ctx, pods-alone, 8, func(int, int) error { return hold() }); err != nil {
		return nil, err
	}
	rate := float64(pods-alone) / time.Since(began).Seconds()
	after, err := memoryByProgram(ctx)
	if err != nil {
		return nil, err
	}
	each := func(programs ...string) string {
		var grown float64
		for _, name := range programs {
			grown += after[name] - before[name]
		}
		return fmt.Sprintf("%.2f MiB", grown/float64(pods)/mib)
	}
	return []line{
		{work: "a new pod", ours: summary(starts)},
		{work: "new pods, 8 at a time", ours: number(rate) + " a second"},
		{work: fmt.Sprintf("memory for each of %d idle pods", pods), ours: fmt.Sprintf("the guests %s, the node's programs %s, the API server %s, the host %s",
			each("guest"), each("kubelet", "containerd", "containerd-shim"), each("kube-apiserver"), each(host))},
	}, nil
}

const host = "this process"

// memoryByProgram sums the PSS of the machine's processes by name. For the host
// it gives the live heap and the stacks.
func memoryByProgram(ctx context.Context) (map[string]float64, error) {
	if err := pause(ctx, 10*time.Second); err != nil {
		return nil, err
	}
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	sums := map[string]float64{host: float64(stats.HeapAlloc + stats.StackInuse)}
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, dir := range processes {
		name, _ := os.ReadFile(dir + "/comm") // it may have ended
		kib, _ := readNumber(dir+"/smaps_rollup", "Pss:")
		sums[strings.TrimSpace(string(name))] += kib * 1024
	}
	if sums["kubelet"] == 0 {
		return nil, fmt.Errorf("the kubelet's memory cannot be read: %w", os.ErrPermission)
	}
	return sums, nil
}
