package integration

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/client"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

const (
	debian  = "warmpool-test/debian:1"
	busybox = "warmpool-test/busybox:1"

	// testLabel tells one test's containers from another's.
	testLabel = "test"
	// waitTimeout bounds a wait for something that must happen. It measures nothing.
	waitTimeout = time.Minute
)

var (
	// engine looks at containers from the outside, and injects faults.
	engine *client.Client
	// scratch is a folder that lasts for the whole run.
	scratch string
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "integration:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if os.Getenv("DOCKER_HOST") == "" {
		return fmt.Errorf("DOCKER_HOST is not set: run `make test`")
	}
	if engine, err = client.NewClientWithOpts(client.FromEnv, client.WithAPIVersionNegotiation()); err != nil {
		return err
	}
	defer engine.Close()
	if _, err := engine.ImageInspect(context.Background(), debian); err != nil {
		return fmt.Errorf("%w: run `make test`", err)
	}
	if scratch, err = os.MkdirTemp("", "warmpool-test-"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if m.Run() != 0 {
		return fmt.Errorf("tests failed")
	}
	return nil
}

var prebuiltCLI = flag.String("cli", "", "the warmpool command, for a machine that cannot build it")

var buildCLI = sync.OnceValues(func() (string, error) {
	if *prebuiltCLI != "" {
		return *prebuiltCLI, nil
	}
	binary := filepath.Join(scratch, "warmpool")
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/warmpool").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return binary, nil
})

// cliBinary returns the path of the warmpool command, built once.
func cliBinary(t testing.TB) string {
	t.Helper()
	binary, err := buildCLI()
	check(t, err)
	return binary
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newMark returns a value for testLabel. The test fails if a container that
// carries it is left at its end.
func newMark(t testing.TB) string {
	mark := uuid.NewString()
	t.Cleanup(func() {
		for _, left := range marked(t, mark) {
			t.Errorf("container %s was left behind, %s", left.ID, left.State)
			_ = removeOutside(context.Background(), left.ID)
		}
	})
	return mark
}

// markOf returns the testLabel of a pool from newPool.
func markOf(p *pool.Pool) string { return p.Info().Spec.Labels[testLabel] }

// testConfig gives config the Debian image unless it names one, and a new mark.
func testConfig(t testing.TB, config pool.Config) pool.Config {
	config.Spec.Image = cmp.Or(config.Spec.Image, debian)
	config.Spec.Pull = cmp.Or(config.Spec.Pull, container.PullNever)
	if config.Spec.Labels == nil {
		config.Spec.Labels = map[string]string{}
	}
	config.Spec.Labels[testLabel] = newMark(t)
	return forCluster(t, config)
}

// newPool returns a pool that is closed with the test.
func newPool(t testing.TB, config pool.Config) *pool.Pool {
	t.Helper()
	p, err := pool.New(t.Context(), testConfig(t, config))
	check(t, err)
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Errorf("close the pool: %v", err)
		}
	})
	return p
}

// tryPool is newPool for a config as it is, which may be refused.
func tryPool(t *testing.T, config pool.Config) (*pool.Pool, error) {
	p, err := pool.New(t.Context(), config)
	if err == nil {
		t.Cleanup(func() { check(t, p.Close()) })
	}
	return p, err
}

// acquire returns a lease that is released with the test, if not before.
func acquire(t testing.TB, p *pool.Pool) *pool.Lease {
	t.Helper()
	lease, err := p.Acquire(t.Context())
	check(t, err)
	t.Cleanup(lease.Release)
	return lease
}

// newLease returns a lease from a pool of its own.
func newLease(t testing.TB, spec container.Spec) *pool.Lease {
	t.Helper()
	return acquire(t, newPool(t, pool.Config{Spec: spec}))
}

// execute runs a command that must have a result, whatever its status.
func execute(t testing.TB, lease *pool.Lease, cmd container.Cmd) container.Result {
	t.Helper()
	res, err := lease.Exec(t.Context(), cmd)
	check(t, err)
	return res
}

// sh runs a script that must succeed, and returns its trimmed stdout.
func sh(t testing.TB, lease *pool.Lease, script string) string {
	t.Helper()
	res := execute(t, lease, container.Shell(script))
	if res.Status != container.StatusOK {
		t.Fatalf("%s\nended %s with code %d: %s%s", script, res.Status, res.ExitCode, res.Stdout, res.Stderr)
	}
	return strings.TrimSpace(string(res.Stdout))
}

// eventually waits for something that no event announces.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
