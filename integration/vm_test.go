//go:build vm

package integration

import (
	"strings"
	"testing"
	"time"

	dockerapi "github.com/docker/docker/api/types/container"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// These tests need the kernel and the engines of `make test-engines`.

func TestCgroupV2(t *testing.T) {
	p := newPool(t, pool.Config{Spec: container.Spec{Image: busybox, Memory: 96 << 20, CPUs: 0.25, PidsLimit: 40}, MaxSize: 1})
	if b := p.Boundary(); b.Memory != 96<<20 || b.CPUs != 0.25 || b.Pids != 40 || b.Swap || len(p.Gaps()) > 0 {
		t.Errorf("got %+v, with the gaps %+v", b, p.Gaps())
	}
	lease := acquire(t, p)
	wantPrinted(t, lease, "cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max", "100663296\n0\n25000 100000")

	spin := container.Shell("while :; do :; done")
	spin.Timeout = 8 * time.Second
	if res := execute(t, lease, spin); res.CPUTime == 0 || res.CPUTime > res.Duration/3 {
		t.Errorf("on a quarter of a CPU: got %v of CPU in %v", res.CPUTime, res.Duration)
	}
}

// Whatever walked the range of descriptors would never end.
func TestABillionOpenFilesCostNothing(t *testing.T) {
	const most = 1073741816
	p, err := changing(func(host *dockerapi.HostConfig) {
		host.Ulimits = []*dockerapi.Ulimit{{Name: "nofile", Soft: most, Hard: most}}
	}).open(t, container.Spec{})
	check(t, err)
	wantReuse(t, p, "sleep 900 &")
	lease := acquire(t, p)
	wantPrinted(t, lease, "ulimit -Sn; ulimit -Hn", "1073741816\n1073741816")
	if open := strings.Fields(sh(t, lease, "exec ls /proc/self/fd")); len(open) != 4 { // the fourth is that folder
		t.Errorf("a command has the descriptors %v", open)
	}
}
