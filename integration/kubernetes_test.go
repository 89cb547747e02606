//go:build kubernetes

package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/kubernetes"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// A test here that is not parallel changes the whole cluster.

// podConfig waives the cluster's gaps, and skips nothing.
func podConfig(t *testing.T, e kubernetes.Engine, spec container.Spec) pool.Config {
	spec.AllowMissing = clusterGaps
	return testConfig(t, pool.Config{Engine: e, Spec: spec})
}

func podLease(t *testing.T, e kubernetes.Engine, spec container.Spec) *pool.Lease {
	t.Helper()
	p, err := tryPool(t, podConfig(t, e, spec))
	check(t, err)
	return acquire(t, p)
}

// apply creates objects until undo is called, or else the test ends.
func apply(t *testing.T, manifest string) (undo func()) {
	t.Helper()
	run := func(args ...string) {
		_, err := tryKubectl(context.Background(), manifest, append(args, "--filename", "-")...)
		check(t, err)
	}
	run("apply")
	undo = func() { run("delete", "--ignore-not-found") }
	t.Cleanup(undo)
	return undo
}

func TestPodIsRestrictedAndGetsItsOptions(t *testing.T) {
	t.Parallel()
	apply(t, `{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: plain}, handler: runc}`)
	lease := podLease(t, kubernetes.Engine{
		RuntimeClass: "plain", NodeSelector: map[string]string{"kubernetes.io/hostname": "node"},
		Tolerations: []string{"a=b:NoSchedule"}, PullSecrets: []string{"login"}, Annotations: map[string]string{"a": "noted"},
	}, container.Spec{User: "123:456", Memory: 96 << 20, CPUs: 0.5})

	wantText(t, "the namespace", kubectl(t, "get", "namespace", sandboxes, "--output", `jsonpath={.metadata.labels.pod-security\.kubernetes\.io/enforce}`), "restricted")
	wantText(t, "the pod", kubectl(t, "get", "pod", lease.ID(), "--output",
		"jsonpath={.spec.runtimeClassName} {.spec.tolerations[0].value} {.spec.imagePullSecrets[0].name} {.metadata.annotations.a}"), "plain b login noted")
	// The kubelet evicts a pod that has more in an emptyDir than its limit.
	limit, err := resource.ParseQuantity(kubectl(t, "get", "pod", lease.ID(), "--output", "jsonpath={.spec.volumes[1].emptyDir.sizeLimit}"))
	check(t, err)
	wantPrinted(t, lease, "df -B1 --output=size /workspace | tail -n 1", fmt.Sprint(limit.Value()))
	wantPrinted(t, lease, "grep -c secrets /proc/mounts; ps -eo uid= | tr -d \" \" | sort -u", "0\n123")
	got, err := lease.Boundary(t.Context())
	check(t, err)
	if got.UID != 123 || got.GID != 456 || len(got.Capabilities) > 0 || !got.NoNewPrivileges || !got.Seccomp || !got.ReadOnlyRoot ||
		got.Memory != 96<<20 || got.CPUs != 0.5 {
		t.Errorf("the boundary is %+v", got)
	}
}

func TestJobCannotPoseAsTheHostOrTheRelay(t *testing.T) {
	t.Parallel()
	lease := podLease(t, kubernetes.Engine{}, container.Spec{})
	sh(t, lease, `/.warmpool/guest connect </dev/null; /.warmpool/guest relay; kill -KILL -1; true`)
	wantPrinted(t, lease, "echo still here", "still here")
}

func TestWhatAPodCannotHaveIsRefused(t *testing.T) {
	t.Parallel()
	for cause, spec := range map[string]container.Spec{
		"copy the files in":   {Mounts: []container.Mount{{Source: t.TempDir(), Target: "/m"}}},
		"no root":             {User: "root"},
		"no added capability": {CapAdd: []string{"CHOWN"}},
		"ENTRYPOINT":          {UseEntrypoint: true},
	} {
		_, err := tryPool(t, podConfig(t, kubernetes.Engine{}, spec))
		wantError(t, cause, err, security.ErrRefused)
		wantErrorNaming(t, err, cause)
	}
	_, err := podLease(t, kubernetes.Engine{}, container.Spec{}).Exec(t.Context(), container.Cmd{Args: []string{"true"}, User: "7:7"})
	wantError(t, "another user", err, security.ErrRefused)
}

func TestPodThatCannotStartGivesTheClustersReason(t *testing.T) {
	t.Parallel()
	for cause, tt := range map[string]struct {
		engine kubernetes.Engine
		spec   container.Spec
	}{
		"Insufficient memory":     {kubernetes.Engine{ScheduleTimeout: 5 * time.Second}, container.Spec{Memory: 1 << 50}},
		"node affinity/selector":  {kubernetes.Engine{ScheduleTimeout: 5 * time.Second, NodeSelector: map[string]string{"a": "b"}}, container.Spec{}},
		"ErrImageNeverPull":       {spec: container.Spec{Image: "warmpool-test/absent:1"}},
		"connection refused":      {spec: container.Spec{Image: "127.0.0.1:1/absent:1", Pull: container.PullMissing}}, // the cluster's own loopback
		`"absent" not found`:      {engine: kubernetes.Engine{RuntimeClass: "absent"}},
		`cannot create resource`:  {engine: kubernetes.Engine{Namespace: "default"}},
		`Invalid value: "a b"`:    {spec: container.Spec{Labels: map[string]string{"k": "a b"}}},
		"NoSchedule, PreferNoSch": {engine: kubernetes.Engine{Tolerations: []string{"a:b"}}},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			_, err := tryPool(t, podConfig(t, tt.engine, tt.spec))
			wantErrorNaming(t, err, cause)
		})
	}
}

func TestImageWithNoShellTakesAnInitImage(t *testing.T) {
	t.Parallel()
	spec := container.Spec{Image: busyboxWith(t, `RUN ["/bin/rm", "/bin/sh"]`)}
	_, err := tryPool(t, podConfig(t, kubernetes.Engine{}, spec))
	wantErrorNaming(t, err, "--init-image")
	res := execute(t, podLease(t, kubernetes.Engine{InitImage: serverImage(t)}, spec), container.Command("echo", "works"))
	wantText(t, "its output", string(res.Stdout), "works\n")
}

func TestWritableRootWorksOnTheImagesFiles(t *testing.T) {
	t.Parallel()
	image := busyboxWith(t, `RUN ["/bin/sh", "-c", "/bin/mkdir /src; echo old >/src/f; /bin/chown -R 7 /src"]`)
	lease := podLease(t, kubernetes.Engine{}, container.Spec{Image: image, User: "7:7", Workdir: "/src", WritableRoot: true})
	wantPrinted(t, lease, "echo new >>f; cat f", "old\nnew")
}

func TestLaterPodsRunTheFirstOnesImage(t *testing.T) {
	t.Parallel()
	image := busyboxWith(t, "ENV WHICH=first")
	containerd := func(args ...string) string {
		socket := filepath.Join(filepath.Dir(os.Getenv("ADMIN_KUBECONFIG")), "containerd.sock")
		out, err := exec.Command("../hack/cluster", append([]string{"inside", "ctr", "-a", socket, "-n", "k8s.io", "images"}, args...)...).Output()
		check(t, err)
		return string(out)
	}
	// A pull would have left it a name with its digest.
	digest := strings.Fields(strings.Split(containerd("list", "name=="+image), "\n")[1])[2]
	containerd("tag", image, "docker.io/warmpool-test/derived@"+digest)

	p, err := tryPool(t, podConfig(t, kubernetes.Engine{}, container.Spec{Image: image, Pull: container.PullMissing}))
	check(t, err)
	containerd("tag", "--force", "docker.io/"+busybox, image)
	for range 2 {
		wantPrinted(t, acquire(t, p), "echo $WHICH", "first")
	}
}

func TestEvictionGivesTheClustersReason(t *testing.T) {
	t.Parallel()
	lease := podLease(t, kubernetes.Engine{}, container.Spec{})
	ended := make(chan error, 1)
	go func() {
		_, err := lease.Exec(t.Context(), container.Shell("touch started; sleep 300"))
		ended <- err
	}()
	eventually(t, "the command has started", func() bool { _, err := lease.Stat(t.Context(), "started"); return err == nil })
	_, err := tryKubectl(t.Context(), fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, lease.ID()),
		"create", "--filename", "-", "--raw", "/api/v1/namespaces/"+sandboxes+"/pods/"+lease.ID()+"/eviction")
	check(t, err)
	err = <-ended
	wantError(t, "the command", err, container.ErrUnknownOutcome)
	wantErrorNaming(t, err, "EvictionByEvictionAPI")
}

func TestKilledHostLeavesNoPod(t *testing.T) {
	t.Parallel()
	host := startLiveCLI(t, cliCommand(t, "run", "--", "sh", "-c", "echo started; sleep 300"))
	host.stdout.await(t, "started", 1)
	check(t, host.Process.Kill())
	host.finish(t, -1)
	mark := markOfCommand(host.Cmd)
	eventually(t, "its pod has ended", func() bool {
		return len(listPods(t, "--selector", testLabel+"="+mark, "--field-selector", "status.phase=Running")) == 0
	})
	cliOutput(t, exec.Command(cliBinary(t), "prune"), "", 0)
	eventually(t, "its pod is collected", func() bool { return len(marked(t, mark)) == 0 })
}

// client-go drops a WebSocket 61 s after its last pong, unless the host wakes to one in time.
func TestHostStoppedForOverAMinuteReportsWhatItLoses(t *testing.T) {
	t.Parallel()
	if err := stopHostFor(t, 65*time.Second); err != nil {
		t.Log(err)
		wantErrorNaming(t, err, "outcome is unknown")
	}
}

func TestPidsLimitIsTheNodes(t *testing.T) {
	t.Parallel()
	config := testConfig(t, pool.Config{Engine: kubernetes.Engine{}, Spec: container.Spec{Network: container.NetworkFull}})
	_, err := tryPool(t, config)
	wantErrorNaming(t, err, "--pids-limit 512")

	config.Spec.PidsLimit = 512
	p, err := tryPool(t, config)
	check(t, err)
	res := execute(t, acquire(t, p), pythonCmd("import os\nn = 1\ntry:\n  while os.fork(): n += 1\n  os._exit(0)\nexcept OSError: print(n)"))
	var forked int
	_, err = fmt.Sscan(string(res.Stdout), &forked)
	check(t, err)
	if measured := p.Boundary().Pids; forked > measured+4 || forked < measured-16 {
		t.Errorf("the limit was measured as %d, and a job had %d processes", measured, forked)
	}
}

// The cluster's plugin enforces no policy, so firewall rules stand in for one that does.
func TestNoNetworkIsClaimedOnlyIfItHolds(t *testing.T) {
	open := func() (*pool.Pool, error) {
		return tryPool(t, testConfig(t, pool.Config{Engine: kubernetes.Engine{}, Spec: container.Spec{PidsLimit: -1}}))
	}
	wantGap := func(remedy string) {
		t.Helper()
		_, err := open()
		if _, ok := errors.AsType[*security.BoundaryError](err); !ok {
			t.Fatalf("got %v, want a gap", err)
		}
		wantErrorNaming(t, err, remedy)
	}
	drop := func(rule string) {
		controlCluster(t, "inside", "sh", "-c", "iptables-legacy -A "+rule+" -j DROP")
		t.Cleanup(func() { controlCluster(t, "inside", "sh", "-c", "iptables-legacy -D "+rule+" -j DROP") })
	}
	wantGap("enforces NetworkPolicy")
	drop("INPUT -i pods -p tcp --dport 443")
	wantGap("firewall each node")
	drop("INPUT -i pods")
	wantGap("reached another pod")
	drop("FORWARD -i pods")
	p, err := open()
	check(t, err)
	if p.Boundary().Network {
		t.Error("the boundary has a network")
	}

	undo := apply(t, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: lenient}, spec: {podSelector: {}, egress: [{}]}}`)
	wantGap("NetworkPolicy lenient")
	undo()
	kubectl(t, "delete", "networkpolicy", "no-network")
	defer kubectl(t, "apply", "--filename", "../deploy/sandboxes.yaml")
	wantGap("add a NetworkPolicy")
}

func TestQuotaGivesTheClustersReason(t *testing.T) {
	apply(t, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {limits.memory: 100Mi}}}`)
	kubectl(t, "wait", "resourcequota/small", "--for", "jsonpath={.status.hard}")
	_, err := tryPool(t, podConfig(t, kubernetes.Engine{}, container.Spec{}))
	wantErrorNaming(t, err, "exceeded quota: small")
}

func TestWorkspaceAndLeaseSurviveARestartOfTheAPIServer(t *testing.T) {
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{QuietTime: -1, CheckpointInterval: -1}), "w")
	wsh(t, w, "echo unsaved > /tmp/f; echo unsaved > f")
	_, err := w.Start(t.Context(), container.Command("sleep", "300"))
	check(t, err)
	pod, lease := w.Info().ContainerID, newLease(t, container.Spec{})
	sh(t, lease, "echo leased > f")

	controlCluster(t, "restart-api")

	eventually(t, "both answer", func() bool {
		_, workspaceErr := w.Stat(t.Context(), "f")
		_, leaseErr := lease.Stat(t.Context(), "f")
		return workspaceErr == nil && leaseErr == nil
	})
	wantText(t, "the workspace", wsh(t, w, "cat f /tmp/f; pgrep -c sleep"), "unsaved\nunsaved\n1")
	wantText(t, "its pod", w.Info().ContainerID, pod)
	wantPrinted(t, lease, "cat f", "leased")
}

// serverImage builds deploy/Dockerfile on busybox, since nothing can be pulled.
func serverImage(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	build := exec.Command("go", "build", "-o", filepath.Join(dir, "warmpool"), "../cmd/warmpool")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	cliOutput(t, build, "", 0)
	name := "warmpool-test/server:" + newMark(t)
	cliOutput(t, exec.Command("docker", "build", "--file", "../deploy/Dockerfile", "--build-arg", "BASE="+busybox, "--tag", name, dir), "", 0)
	defer cliOutput(t, exec.Command("docker", "rmi", name), "", 0)
	loadIntoCluster(t, name)
	return name
}

func TestManifestsDeployAServer(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../deploy")))
	edit := func(file string, change func(string) string) {
		writeHostFile(t, filepath.Join(dir, file), change(readHostFile(t, filepath.Join(dir, file))), 0o644)
	}
	image, mark := serverImage(t), newMark(t)
	edit("server.yaml", strings.NewReplacer("warmpool:dev", image).Replace)
	edit("warmpool.yaml", func(text string) string {
		return text + fmt.Sprintf("image: %s\npull: never\nallow-missing: [network, pids]\nlabel: {%s: %s}\n", busybox, testLabel, mark)
	})
	// The cluster has no provisioner of volumes.
	volume := filepath.Join(dir, "volume")
	check(t, errors.Join(os.Mkdir(volume, 0o777), os.Chmod(volume, 0o777)))
	apply(t, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: state},
 spec: {capacity: {storage: 20Gi}, accessModes: [ReadWriteOnce], hostPath: {path: %q}}}`, volume))

	server := func(args ...string) string {
		return kubectl(t, append([]string{"--namespace", "warmpool"}, args...)...)
	}
	server("create", "secret", "generic", "warmpool", "--from-literal", "token="+testToken)
	t.Cleanup(func() {
		server("delete", "--cascade=foreground", "statefulsets,secrets,services,persistentvolumeclaims", "--all")
	})
	_, err := tryKubectl(t.Context(), "", "--namespace", "", "apply", "--kustomize", dir)
	check(t, err)

	connect := func() *client.Client {
		server("wait", "pod/warmpool-0", "--for", "create", "--timeout", "2m")
		server("wait", "pod/warmpool-0", "--for", "condition=Ready", "--timeout", "2m")
		forward := startLiveCLI(t, exec.Command("kubectl", "--kubeconfig", os.Getenv("ADMIN_KUBECONFIG"),
			"--namespace", "warmpool", "port-forward", "service/warmpool", ":7070"))
		t.Cleanup(func() { _, _ = forward.Process.Signal(syscall.SIGTERM), forward.Wait() })
		forward.stdout.await(t, "->", 1)
		c, err := client.New("http://"+strings.Fields(forward.stdout.String())[2], testToken)
		check(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	c := connect()
	_, err = c.Create(t.Context(), "w", api.WorkspaceOptions{})
	check(t, err)
	check(t, api.OpWriteFile.Call(t.Context(), c.Sandbox("w"), api.WriteFileArgs{Path: "/tmp/f", From: strings.NewReader("kept")}))

	server("delete", "pod", "warmpool-0")
	c = connect()
	res, err := c.Sandbox("w").Exec(t.Context(), api.Exec{Command: shell("cat /tmp/f")}, api.Streams{})
	check(t, err)
	wantText(t, "what the next server finds", res.Stdout, "kept")
	check(t, c.Delete(t.Context(), "w"))
}

func TestExecFallsBackToSPDY(t *testing.T) {
	kubectl(t, "patch", "role", "warmpool", "--type", "json", "--patch", `[{"op": "replace", "path": "/rules/1/verbs", "value": ["create"]}]`)
	defer kubectl(t, "apply", "--filename", "../deploy/sandboxes.yaml")
	eventually(t, "a WebSocket is refused", func() bool {
		return exec.Command("kubectl", "auth", "can-i", "get", "pods", "--subresource", "exec").Run() != nil
	})
	wantPrinted(t, newLease(t, container.Spec{}), "echo works", "works")
}

func TestWorkspaceOfADeletedPodIsLostUntilResumed(t *testing.T) {
	t.Parallel()
	w := takeWorkspace(t, newManager(t, pool.ManagerConfig{QuietTime: noAutosave, CheckpointInterval: noAutosave}), "w")
	writeUnsaved(t, w)
	check(t, removeOutside(t.Context(), w.Info().ContainerID))
	awaitState(t, w, pool.StateLost)
	wantLostUntilResumed(t, w)
}
