package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/pool"
)

// stateProbe prints all that one job could learn of an earlier one.
const stateProbe = `
stat -c '%n %a %u:%g' . "$HOME" /tmp /dev /dev/shm /dev/mqueue
find . "$HOME" /tmp /dev/shm /dev/mqueue /dev -xdev -mindepth 1 -printf '%p %y %m %l\n' | sort
find . "$HOME" -maxdepth 0 ! -newermt 2002-01-01
cat /proc/sysvipc/* /proc/self/limits /proc/self/coredump_filter | grep -v 'file locks'
grep -ho 'TCP: inuse [0-9]*\| tw [0-9]*' /proc/net/sockstat
grep -lsx sleep /proc/[0-9]*/comm
grep Cpus_allowed_list /proc/self/status
nice; ionice; chrt -p $$ | cut -d: -f2
python3 -IS -c '
import fcntl, os
for d in ".", os.environ["HOME"], "/tmp":
    print(os.listxattr(d), fcntl.ioctl(os.open(d, 0), 0x80086601, bytes(8))[0])'`

// everyGuestThread repeats a command for each thread of PID 1, as $t.
func everyGuestThread(command string) string {
	return `for t in $(ls /proc/1/task); do ` + command + ` || exit; done`
}

func inPython(code string) string { return "python3 -IS - <<'END'\n" + code + "\nEND" }

type leftover struct {
	name, script string
	destroys     bool
}

var scratchLeftovers = []leftover{
	{name: "nothing", script: "true"},
	{name: "files everywhere", script: `for d in $(cut -d' ' -f2 /proc/mounts | grep -v '^/proc\|^/sys'); do touch $d/left $d/.left; done; test -f left`},
	{name: "odd names", script: `touch -- -rf "$(printf 'a\nb\377')" "$(printf %0255d 0)"; mkfifo fifo`},
	{name: "many files", script: `seq 3000 | xargs touch`},
	{name: "locked folders", script: `for d in . ~ /tmp; do mkdir -p $d/a/b && touch $d/a/b/f && chmod 000 $d/a/b/f $d/a/b $d/a || exit; done`},
	{name: "a path beyond PATH_MAX", script: inPython("import os\nfor _ in range(120): os.mkdir('d'*50); os.chdir('d'*50)")}, // AppArmor allows twice that
	{name: "links", script: `ln -s / root && ln -s /dev dev && ln -s loop loop && ln -s /tmp ~/tmp && touch f && ln f g`},
	{name: "an extended attribute", script: inPython("import os\nos.setxattr('.', 'user.left', b'x')")},
	{name: "a default ACL", script: inPython(`import os, struct
acl = struct.pack('<I' + 'HHi'*3, 2, 1,7,-1, 4,7,-1, 32,7,-1)
os.setxattr('.', 'system.posix_acl_default', acl)`)},
	{name: "folder modes", script: `touch f && chmod 2777 ~ && chmod 000 .`},
	{name: "folder times", script: `touch -d 2001-01-01 . ~`},
	{name: "a chattr flag", destroys: true, script: inPython(`import fcntl, os
fd = os.open('.', 0)
flags = bytearray(fcntl.ioctl(fd, 0x80086601, bytes(8)))
flags[0] |= 0x40  # nodump
fcntl.ioctl(fd, 0x40086602, flags)`)},
	{name: "a very deep tree", destroys: true, script: `mkdir -p $(printf 'd/%.0s' $(seq 600))`},
}

var kernelLeftovers = []leftover{
	{name: "processes", script: `(trap '' TERM; env -i setsid sleep 300 &); sleep 300 & kill -STOP $!`},
	{name: "a busy writer", script: `(while :; do : > f$((i=(i+1)%50)); done) &`},
	{name: "System V IPC", script: `ipcmk -Q && ipcmk -S 1 && ipcmk -M 4096`},
	{name: "an unreadable System V queue", destroys: true, script: `ipcmk -Q -p 0`},
	{name: "POSIX IPC", script: `touch /dev/mqueue/queue /dev/shm/segment`},
	{name: "TIME_WAIT", destroys: onCluster, script: inPython(`import socket
server = socket.create_server(('127.0.0.1', 8000))
client = socket.create_connection(('127.0.0.1', 8000))
server.accept()[0].close()
client.close()`)},
	{name: "prlimit", destroys: true, script: `prlimit --pid 1 --nofile=200:200`},
	{name: "renice", destroys: true, script: everyGuestThread(`renice -n 5 -p $t`)},
	{name: "ionice", destroys: true, script: everyGuestThread(`ionice -c 3 -p $t`)},
	{name: "chrt", destroys: true, script: `chrt -a -b -p 0 1`},
	// With one CPU there is no other affinity to set, so another change stands in.
	{name: "taskset", destroys: true, script: `if [ $(env -u OMP_NUM_THREADS nproc) = 1 ]; then renice -n 1 -p 1; else
		taskset -a -c -p $(taskset -c -p 1 | sed 's/.*[ ,-]//') 1; fi`},
}

var rootLeftovers = []leftover{
	{name: "additions to /dev", script: `mkdir /dev/d && touch /dev/d/f && ln -s /tmp /dev/link`},
	{name: "modes of shared folders", script: `chmod 700 /dev /tmp /dev/shm /dev/mqueue`},
	{name: "a replaced device", destroys: true, script: `rm /dev/zero && echo left > /dev/zero`},
	{name: "a device's mode", destroys: true, script: `chmod 600 /dev/urandom`},
	{name: "a redirected link", destroys: true, script: `ln -sfn /tmp/spy /dev/stdout`},
}

func TestNextJobSeesNoLeftovers(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		spec      container.Spec
		leftovers []leftover
	}{
		"memory":         {container.Spec{}, scratchLeftovers},
		"disk":           {container.Spec{Storage: container.StorageDisk}, scratchLeftovers},
		"memory as root": {container.Spec{User: "root"}, scratchLeftovers},
		"disk as root":   {container.Spec{User: "root", Storage: container.StorageDisk}, scratchLeftovers},
		"kernel":         {container.Spec{}, kernelLeftovers},
		"kernel as root": {container.Spec{User: "root"}, kernelLeftovers},
		"dev as root":    {container.Spec{User: "root"}, rootLeftovers},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPool(t, pool.Config{Spec: tt.spec, MaxSize: 1})
			first := acquire(t, p)
			clean := sh(t, first, stateProbe)
			first.Release()
			for _, left := range tt.leftovers {
				t.Run(left.name, func(t *testing.T) {
					next := jobAfter(t, p, container.Shell(left.script), left.destroys)
					if got := sh(t, next, stateProbe); got != clean {
						t.Errorf("the next job sees\n%s\nand the first saw\n%s", got, clean)
					}
				})
			}
		})
	}
}

// jobAfter runs cmd as a job of a pool of one, checks what became of its
// container, and returns the next lease.
func jobAfter(t *testing.T, p *pool.Pool, cmd container.Cmd, destroys bool) *pool.Lease {
	t.Helper()
	dirty := p.Stats().Destroyed[pool.CauseDirty]
	res, err := p.Run(t.Context(), cmd)
	check(t, err)
	if res.Status != container.StatusOK {
		t.Fatalf("the job ended %s: %s", res.Status, res.Stderr)
	}
	next := acquire(t, p)
	if replaced := next.ID() != res.ContainerID; replaced != destroys {
		t.Errorf("container replaced: %v, want %v; %+v", replaced, destroys, p.Stats())
	} else if destroys {
		awaitDestroyed(t, p, res.ContainerID, pool.CauseDirty, dirty+1)
	}
	return next
}

func TestResetLeavesAWritableMountUntouched(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		target, script string
		storage        container.Storage
		destroys       bool
	}{
		"as the workdir":     {target: "/workspace", script: "true"},
		"inside the workdir": {target: "/workspace/data", script: "touch left"},
		"inside a volume":    {target: "/workspace/data", script: "touch left", storage: container.StorageDisk},
		"nested deeper":      {target: "/workspace/a/b/data", script: "touch left a/left a/b/left"},
		"behind a symlink":   {target: "/data", script: "ln -s /data left && mkdir d && ln -s /data/sub d/left"},
		"parent renamed":     {target: "/workspace/a/data", script: "mv a left", destroys: true},
		"parent replaced":    {target: "/workspace/a/data", script: "mv a left && mkdir -p a/data", destroys: true, storage: container.StorageDisk},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			check(t, os.Chmod(dir, 0o777))
			// The engine makes a mount's parents for root, so only root can rename them.
			p := newPool(t, pool.Config{MaxSize: 1, Spec: container.Spec{
				User: "root", Storage: tt.storage,
				Mounts: []container.Mount{{Source: dir, Target: tt.target, Writable: true}},
			}})
			cmd := container.Shell(`mkdir -m 777 "$MOUNT/sub" && printf kept > "$MOUNT/sub/file" && ` + tt.script)
			cmd.Env = map[string]string{"MOUNT": tt.target}
			next := jobAfter(t, p, cmd, tt.destroys)
			if left := sh(t, next, "find . -name left"); left != "" {
				t.Errorf("the next job finds %s", left)
			}
			check(t, p.Close())
			if data, err := os.ReadFile(filepath.Join(dir, "sub", "file")); string(data) != "kept" {
				t.Errorf("the host's file holds %q, %v", data, err)
			}
		})
	}
}

func TestContainerThatCannotBeVerifiedIsNeverReused(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		spec container.Spec
		user string
	}{
		"writable root":    {spec: container.Spec{WritableRoot: true}},
		"added capability": {spec: container.Spec{CapAdd: []string{"CHOWN"}}},
		"another user":     {user: "1234"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if tt.user != "" {
				notOnCluster(t, "another user")
			}
			p := newPool(t, pool.Config{Spec: tt.spec, MaxSize: 1})
			jobAfter(t, p, container.Cmd{Args: []string{"true"}, User: tt.user}, true)
		})
	}
}

func TestResetAfterALastCommandCoversWhatFollowsItToo(t *testing.T) {
	t.Parallel()
	p := newPool(t, pool.Config{MaxSize: 1})
	last := container.Shell("touch left; setsid sleep 300 >/dev/null 2>&1 &")
	last.Last = true
	var id string
	for _, after := range []string{"", "touch later"} {
		lease := acquire(t, p)
		id = execute(t, lease, last).ContainerID
		if after != "" {
			sh(t, lease, after)
		}
		lease.Release()

		next := acquire(t, p)
		if got := sh(t, next, "ls -A; pgrep sleep; true"); got != "" || next.ID() != id {
			t.Errorf("after %q the next job found %q, in %s after %s", after, got, next.ID(), id)
		}
		next.Release()
	}

	last.Args = []string{"prlimit", "--pid", "1", "--nofile=99:99"}
	if res, err := p.Run(t.Context(), last); err != nil || res.Status != container.StatusOK || acquire(t, p).ID() == id {
		t.Errorf("got %v, %v; want a result, and then another container", res.Status, err)
	}
}
