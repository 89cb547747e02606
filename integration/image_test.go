package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/pool"
)

// addDev is an instruction for busybox, which has no accounts.
const addDev = `RUN printf 'root:x:0:0::/root:/bin/sh\ndev:x:1001:1002::/home/dev:/bin/sh\n' >/etc/passwd && ` +
	`printf 'root:x:0:\ndev:x:1002:\naudio:x:29:dev\n' >/etc/group && ` +
	`mkdir -p /home/dev/src/app /root/bin /app && chmod 700 /root /home/dev && chown -R 1001 /home/dev && ` +
	`echo dev >/home/dev/.profile && echo root >/root/.profile && echo app >/app/f`

func TestImageGivesItsUserAndWorkdir(t *testing.T) {
	t.Parallel()
	build := addDev
	if !onCluster { // where the pod's user must be able to read it
		build += " && chmod 600 /app/f"
	}
	image := busyboxWith(t, build, "WORKDIR /app", "USER dev")
	const script = `touch new ~/new && echo $(whoami) $USER $(id -G) $PWD ~ $(cat f ~/.profile 2>/dev/null)`
	dev := "dev dev 1002 29 "
	own := "warmpool warmpool " + strings.Split(callerIDs(), ":")[1] + " /app /home/warmpool app"
	byDefault := dev + "/app /home/dev app dev"
	if onCluster { // which does not tell an image's USER
		byDefault = own
	}
	for name, tt := range map[string]struct {
		spec container.Spec
		want string
	}{
		"by default":      {container.Spec{}, byDefault},
		"root":            {container.Spec{User: "root"}, "root root 0 /app /root app root"},
		"with a mount":    {container.Spec{Mounts: []container.Mount{{Source: t.TempDir(), Target: "/app/a/b/data"}}}, own},
		"a writable root": {container.Spec{User: callerIDs(), WritableRoot: true}, own},
		"inside HOME":     {container.Spec{User: "1001", Workdir: "/home/dev/src/new", Storage: container.StorageDisk}, dev + "/home/dev/src/new /home/dev dev"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.spec.Image = image
			p := newPool(t, pool.Config{Spec: tt.spec, MaxSize: 1})
			first := acquire(t, p)
			id := first.ID()
			wantPrinted(t, first, script+"; rm -f f ~/.profile", tt.want)
			if first.Release(); tt.spec.WritableRoot {
				return
			}
			second := acquire(t, p)
			wantPrinted(t, second, "test ! -e new -a ! -e ~/new && "+script, tt.want)
			wantText(t, "the container after a reset", second.ID(), id)
		})
	}
}

func TestAWorkdirIsReachedThroughLinksAndClosedFolders(t *testing.T) {
	t.Parallel()
	image := busyboxWith(t, addDev+" && mkdir -p /root/src/app && echo own >/root/src/app/f && echo linked >/home/dev/src/app/f && ln -s home/dev/src /link",
		"WORKDIR /root/src/app")
	if onCluster { // where no container is root's
		if _, err := tryPool(t, testConfig(t, pool.Config{Spec: container.Spec{Image: image}})); err == nil || !strings.Contains(err.Error(), "or --workdir /workspace") {
			t.Errorf("got %v", err)
		}
		wantPrinted(t, newLease(t, container.Spec{Image: image, Workdir: "/workspace"}), "pwd", "/workspace")
		return
	}
	p := newPool(t, pool.Config{Spec: container.Spec{Image: image}, MaxSize: 1})
	for range 2 {
		lease := acquire(t, p)
		wantPrinted(t, lease, "cat $PWD/f && rm f && ls -A /root && ! touch /root/new", "own\nsrc")
		wantCLIText(t, string(execute(t, lease, container.Command("/root/bin/tool")).Stderr), "may not enter /root")
		lease.Release()
	}
	if p.Stats().Created != 1 {
		t.Error("the container was not reused")
	}
	for _, user := range []string{"dev", ""} {
		wantPrinted(t, newLease(t, container.Spec{Image: image, User: user, Workdir: "/link/app"}), "cat /link/app/f; pwd", "linked\n/home/dev/src/app")
	}
}

func TestAnEmptyWorkdirOfRootsIsTheUsersOnDisk(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Image: busyboxWith(t, "RUN mkdir /workspace"), Storage: container.StorageDisk})
	wantPrinted(t, lease, "touch mine && ls -A", "mine")
}

func callerIDs() string {
	uid, gid := sandbox.CallerIDs()
	return fmt.Sprint(uid, ":", gid)
}

func TestFilesInTheDefaultWorkdirAreFoundAtTheFirstStart(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{Image: busyboxWith(t, "COPY Dockerfile /workspace/")})
	wantPrinted(t, lease, "echo >> Dockerfile && ls", "Dockerfile")
}

func TestDefaultUserIsAtHome(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{CPUs: 1})
	for script, want := range map[string]string{
		`echo $(whoami) $(id -un 0); getent group $(id -g) | wc -l`:                                "warmpool root\n1",
		`python3 -c 'import os, pwd; print(pwd.getpwuid(os.getuid()).pw_dir)'`:                     container.DefaultHome,
		`getent hosts $(hostname) | wc -l`:                                                         "1",
		`echo $PYTHON_CPU_COUNT ${PATH##*:}`:                                                       "1 /home/warmpool/.local/bin",
		`mkdir -p ~/.local/bin; cp /bin/echo ~/.local/bin/tool; tool found; test ! -w /etc/passwd`: "found",
	} {
		wantPrinted(t, lease, script, want)
	}
	if !onCluster {
		lease = newLease(t, container.Spec{Hostname: "box", Hosts: map[string]string{"db": "127.0.0.9"}})
		wantPrinted(t, lease, "echo $(hostname) $HOSTNAME $(getent hosts db)", "box box 127.0.0.9 db")
	}
}

func TestAProgramOutOfReachSaysWhy(t *testing.T) {
	t.Parallel()
	image := busyboxWith(t, addDev+" && cp /bin/busybox /root/bin/uname && printf '#!/bin/sh\\nexport VIA=entrypoint; exec \"$@\"' >/start && chmod +x /start",
		`ENTRYPOINT ["/start"]`)
	lease := newLease(t, container.Spec{Image: image})
	hidden := container.Command("tool")
	hidden.Env = map[string]string{"PATH": "/root/bin:/bin"}
	for _, cmd := range []container.Cmd{hidden, container.Command("/root/bin/uname")} {
		if res := execute(t, lease, cmd); res.ExitCode != 126 || !strings.Contains(string(res.Stderr), "may not enter /root: pass --user root") {
			t.Errorf("%v: got %d and %s", cmd.Args, res.ExitCode, res.Stderr)
		}
	}
	hidden.Args = container.Shell("tool").Args
	if res := execute(t, lease, hidden); !strings.Contains(string(res.Stderr), "may not enter /root: pass --user root") {
		t.Errorf("through a shell: got %d and %s", res.ExitCode, res.Stderr)
	}
	notOnCluster(t, "entrypoints")
	for _, cmd := range []container.Cmd{container.Command("tool"), container.Shell("tool")} {
		if res := execute(t, lease, cmd); res.ExitCode != 127 || !strings.Contains(string(res.Stderr), "--use-entrypoint") {
			t.Errorf("%v: got %d and %s", cmd.Args, res.ExitCode, res.Stderr)
		}
	}
	wantPrinted(t, lease, "echo ${VIA-direct}", "direct")
	cmd := container.Shell("echo $VIA; cd /tmp")
	cmd.State = new(container.ShellState)
	res := execute(t, newLease(t, container.Spec{Image: image, UseEntrypoint: true}), cmd)
	if string(res.Stdout) != "entrypoint\n" || res.State == nil || res.State.Dir != "/tmp" {
		t.Errorf("got %+v", res)
	}
}

func TestUlimitsBindCommandsAndNotTheGuest(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{Ulimits: []container.Ulimit{
		{Name: "nofile", Soft: 12, Hard: 20}, {Name: "stack", Soft: -1, Hard: -1}, {Name: "fsize", Soft: 4096, Hard: 4096},
	}}})
	lease := acquire(t, p)
	wantPrinted(t, lease, "ulimit -n; ulimit -Hn; ulimit -s; head -c 9999 /dev/zero > f; wc -c < f", "12\n20\nunlimited\n4096")
	check(t, lease.WriteFile(t.Context(), "large", noiseBytes(1<<20), 0o644))
	own := container.Shell("ulimit -s")
	own.Stack = 1 << 20
	wantText(t, "a command's own stack", string(execute(t, lease, own).Stdout), "1024\n")
	if res := execute(t, lease, container.Command("./large")); res.ExitCode != 126 || !strings.Contains(string(res.Stderr), "permission denied") {
		t.Errorf("got %d and %s", res.ExitCode, res.Stderr)
	}
	lease.Release()
	if runJob(t, p); p.Stats().Created != 1 {
		t.Error("the container was not reused")
	}
}

func TestCLINamesTheFlagOfAFullFolder(t *testing.T) {
	notOnCluster(t, "a size for each folder")
	t.Parallel()
	for dir, flag := range map[string]string{"/tmp": "--tmp-size", "/dev/shm": "--shm-size", "/workspace": "--workdir-size"} {
		_, stderr := cliOutput(t, cliCommand(t, "run", flag, "1m", "--", "dd", "if=/dev/zero", "of="+dir+"/f", "bs=1M", "count=2"), "", 1)
		wantCLIText(t, stderr, "out of space in "+dir+" (see "+flag)
	}
}

func TestBackspaceErasesAWholeCharacter(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	cmd := container.Shell("head -1 > typed")
	cmd.Terminal, cmd.Stdin, cmd.Stdout = new(container.Terminal), strings.NewReader("aé\x7f\n"), &out
	lease := newLease(t, container.Spec{})
	execute(t, lease, cmd)
	wantPrinted(t, lease, "cat typed", "a")
}

// localPackage makes a package, and serves it on the container's loopback.
const localPackage = `set -e; mkdir -p p/DEBIAN p/usr/bin repo; cp /bin/echo p/usr/bin/greet
printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' | tee p/DEBIAN/control > repo/Packages
printf '#!/bin/sh\nset -e\nuseradd -m greeter\nchown greeter /usr/bin/greet\n' > p/DEBIAN/postinst; chmod 755 p/DEBIAN/postinst
dpkg-deb --build p repo/greet.deb; cd repo
printf 'Filename: greet.deb\nSize: %s\nSHA256: %s\n' $(wc -c < greet.deb) $(sha256sum < greet.deb | cut -c-64) >> Packages
rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*; echo 'deb [trusted=yes] http://127.0.0.1:8000 ./' > /etc/apt/sources.list
python3 -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 &
until curl -so /dev/null 127.0.0.1:8000; do sleep 0.05; done`

func TestRootAccessInstallsPackagesAndReachesOtherUsers(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{RootAccess: true})
	sh(t, lease, localPackage)
	sh(t, lease, "apt-get update && apt-get install --yes greet")
	wantPrinted(t, lease, "su greeter -c 'greet $(whoami)'", "greeter")

	// Its own session hides it from all but its tag, and the stream's uid must not hide it.
	cmd := container.Shell(`for id in greeter 65531; do setsid setpriv --reuid $id sh -c 'trap "" TERM; sleep 301' & done
until [ $(pgrep -cx sleep) = 2 ]; do :; done; echo up; wait`)
	ctx, cancel := context.WithCancel(t.Context())
	cmd.Stdout = cancelOnOutput(cancel)
	if _, err := lease.Exec(ctx, cmd); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	sh(t, lease, "! pgrep -x sleep")
}

func TestSaveReachesAWriterOfAnotherUID(t *testing.T) {
	t.Parallel()
	m := newManager(t, pool.ManagerConfig{Pools: map[string]pool.Config{pool.DefaultPool: {Spec: container.Spec{RootAccess: true}}}})
	w := takeWorkspace(t, m, "w")
	startProcess(t, w, `chmod 777 .; exec setpriv --reuid 7 sh -c 'trap "" TERM; while :; do echo >> a; echo >> b; [ "$up" ] || echo ${up:=up}; done'`)
	fork, err := w.Fork(t.Context(), "fork")
	check(t, err)
	wsh(t, fork, "[ $(($(wc -l < a) - $(wc -l < b))) -le 1 -a $(wc -l < a) -ge $(wc -l < b) ]")
	check(t, w.Stop(t.Context()))
}
