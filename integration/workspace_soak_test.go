package integration

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
	"github.com/warmpool/warmpool/pool"
)

// -soak.seed chooses the faults and the steps of this soak too, but not how they interleave.
var soakTime = flag.Duration("soak.time", 0, "how long TestWorkspaceSoak repeats its faults; by default each comes once")

const (
	// Each writer has two or three workspaces, so there are always more than slots.
	soakWriters, soakSlots = 3, 4
	// hostLabel tells the containers of one run of the server from those of the next.
	hostLabel = "soak-host"
)

// workspaceSoak is a server on an engine of its own, with clients that write and faults that strike.
type workspaceSoak struct {
	t      *testing.T
	engine *privateEngine
	relay  *relay
	state  string
	client *client.Client // outlasts the servers

	// Only the test's own goroutine uses these.
	dice   *rand.Rand
	server *testServer
	hosts  int
	killed map[string]time.Time // when a server got SIGKILL, by its value of hostLabel

	mu     sync.Mutex
	counts map[string]int
}

func TestWorkspaceSoak(t *testing.T) {
	t.Parallel()
	s := &workspaceSoak{t: t, engine: newPrivateEngine(t, "busybox"), dice: rand.New(rand.NewPCG(*soakSeed, 0)), counts: map[string]int{}}
	s.killed = map[string]time.Time{}
	var err error
	s.state, err = os.MkdirTemp(scratch, "s")
	check(t, err)
	s.relay = newRelay(t, s.state+".sock", s.engine)
	s.startHost()
	s.client, err = client.New(s.server.host, testToken)
	check(t, err)
	defer s.client.Close()

	begun := time.Now()
	defer func() {
		t.Logf("seed %d, for %v:", *soakSeed, time.Since(begun).Round(time.Second))
		for _, what := range slices.Sorted(maps.Keys(s.counts)) {
			t.Logf("%7d %s", s.counts[what], what)
		}
	}()
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer cancel()
	repeat := func(every time.Duration, step func()) {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(every) {
				step()
			}
		})
	}
	var writers []*soakWriter
	for i := range soakWriters {
		w := newSoakWriter(s, i)
		writers = append(writers, w)
		repeat(20*time.Millisecond, w.step)
	}
	repeat(100*time.Millisecond, s.runJob)
	repeat(500*time.Millisecond, func() { _ = s.prune() }) // it fails while the engine is away

	faults := []struct {
		name   string
		strike func()
	}{
		{"a container is killed", s.killContainer},
		{"a container is paused", s.pauseContainer},
		{"the engine is out of reach", func() { s.outage(func() {}) }},
		{"a container is killed in an outage", func() { s.outage(s.killContainer) }},
		{"the engine restarts", func() { s.engine.control(t, "restart") }},
		{"the server restarts", func() { s.server.end(syscall.SIGTERM, 0); s.startHost() }},
		{"the server is killed", func() { s.killHost(); s.startHost() }},
		{"the server and a container are killed", func() { s.killHost(); s.killContainer(); _ = s.prune(); s.startHost() }},
	}
	for again := true; again && !t.Failed(); again = time.Since(begun) < *soakTime {
		for _, i := range s.dice.Perm(len(faults)) {
			s.awaitWrites(writers)
			time.Sleep(time.Duration(s.dice.IntN(300)) * time.Millisecond) // so that it strikes at any step
			t.Logf("%s: %s", time.Now().Format(time.TimeOnly), faults[i].name)
			faults[i].strike()
			s.count("faults: " + faults[i].name)
		}
	}
	s.awaitWrites(writers)
	for _, what := range []string{"stops", "forks", "removals", "jobs", "prunes"} {
		eventually(t, "there have been "+what, func() bool { return s.counted(what) > 0 })
	}
	cancel()
	clients.Wait()

	for _, w := range writers {
		eventually(t, "the last workspaces of "+w.name+" are checked and removed", w.finish)
	}
	left, err := s.client.List(t.Context())
	if check(t, err); len(left) > 0 {
		t.Errorf("removed workspaces are listed: %+v", left)
	}
	s.server.end(syscall.SIGTERM, 0)
	s.removeUnstarted()
	s.engine.awaitEmpty(t)
	t.Logf("%d workspaces were lost, and %d acknowledged writes of the others; nothing is left on the engine", s.counted("workspaces lost"), s.counted("writes lost"))
}

func (s *workspaceSoak) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

func (s *workspaceSoak) counted(what string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[what]
}

// awaitWrites waits until every writer has got over the last fault, with no one's help.
func (s *workspaceSoak) awaitWrites(writers []*soakWriter) {
	for _, w := range writers {
		before := s.counted(w.acks())
		eventually(s.t, w.name+" writes again", func() bool { return s.counted(w.acks()) > before })
	}
}

func (s *workspaceSoak) startHost() {
	s.hosts++
	s.server = serveOn(s.t, cliBinary(s.t), "unix://"+s.relay.path, s.state, "--label", hostLabel+"="+strconv.Itoa(s.hosts),
		"--max-size", strconv.Itoa(soakSlots), "--checkpoint-quiet", "1s", "--checkpoint-interval", "5s")
}

func (s *workspaceSoak) killHost() {
	s.server.end(syscall.SIGKILL, -1)
	s.killed[strconv.Itoa(s.hosts)] = time.Now()
}

// killContainer takes any that runs: a workspace's, a job's or a spare.
func (s *workspaceSoak) killContainer() {
	eventually(s.t, "a container is killed", func() bool {
		running, err := s.engine.api.ContainerList(s.t.Context(), dockerapi.ListOptions{})
		return err == nil && len(running) > 0 && s.engine.api.ContainerKill(s.t.Context(), running[s.dice.IntN(len(running))].ID, "KILL") == nil
	})
}

// pauseContainer holds a workspace's until the server has noticed. Then it does as the error advises, or unpauses it itself.
func (s *workspaceSoak) pauseContainer() {
	ctx := s.t.Context()
	var paused api.Workspace
	eventually(s.t, "a workspace's container is paused", func() bool {
		list, err := s.client.List(ctx)
		check(s.t, err)
		paused = list[s.dice.IntN(len(list))]
		return paused.State == string(pool.StateRunning) && s.engine.api.ContainerPause(ctx, paused.Container) == nil
	})
	_, _ = s.client.KeepAlive(ctx, paused.Name) // it fails, unless the workspace was just leaving that container
	if s.dice.IntN(2) == 0 {
		if _, err := s.client.Resume(ctx, paused.Name); err == nil {
			return
		}
	}
	_ = s.engine.api.ContainerUnpause(ctx, paused.Container) // it may be gone by now
}

func (s *workspaceSoak) outage(meanwhile func()) {
	s.relay.cut()
	meanwhile()
	time.Sleep(time.Duration(200+s.dice.IntN(1000)) * time.Millisecond)
	s.relay.listen()
}

// prune is another process's, as the server sees it.
func (s *workspaceSoak) prune() error {
	_, err := pool.Prune(s.t.Context(), docker.Engine{Host: s.engine.host})
	if err == nil {
		s.count("prunes")
	}
	return err
}

func (s *workspaceSoak) runJob() {
	res, err := s.client.Run(s.t.Context(), api.Job{Command: shell("ls . ~ | grep -v : | grep .; touch log ~/log")}, api.Streams{})
	if err != nil || res.Status != container.StatusOK {
		s.count("jobs that failed")
		return
	}
	if s.count("jobs"); res.Stdout != "" {
		s.t.Errorf("a job found the files of another: %s", res.Stdout)
	}
}

// removeUnstarted removes what a server had created, but not started, when it was killed.
// A prune does that only after five minutes, since it cannot know that the server is dead.
func (s *workspaceSoak) removeUnstarted() {
	for _, c := range s.engine.containers(s.t) {
		_, ofKilled := s.killed[c.Labels[hostLabel]]
		for _, at := range s.killed { // a probe has no hostLabel
			ofKilled = ofKilled || c.Labels["warmpool.owner"] == "probe" && at.Sub(time.Unix(c.Created, 0)).Abs() < 10*time.Second
		}
		if ofKilled && slices.Contains([]string{"created", "configured", "initialized"}, c.State) {
			check(s.t, s.engine.api.ContainerRemove(s.t.Context(), c.ID, dockerapi.RemoveOptions{RemoveVolumes: true}))
			s.count("containers that a killed server had not started")
		}
	}
}

// A write is a number that is added to a workspace's files.
type writeOutcome int

const (
	writeNotRun writeOutcome = iota // also that of a number which no one wrote
	writeUnknown
	writeAcknowledged
)

// soakWorkspace is a writer's log of one workspace.
type soakWorkspace struct {
	name   string
	writes map[string]writeOutcome
}

// soakWriter is a client with workspaces of its own. It never calls Resume, which could hide a loss.
type soakWriter struct {
	*workspaceSoak
	name    string
	dice    *rand.Rand
	serial  int
	own     []*soakWorkspace // it works in the first
	unmade  string           // a name that it creates, until that succeeds
	unknown []string         // names that may exist, and that it removes
}

func newSoakWriter(s *workspaceSoak, i int) *soakWriter {
	return &soakWriter{workspaceSoak: s, name: "writer" + strconv.Itoa(i), dice: rand.New(rand.NewPCG(*soakSeed, uint64(i)+1))}
}

func (w *soakWriter) acks() string { return "writes acknowledged to " + w.name }

func (w *soakWriter) unique() string {
	w.serial++
	return fmt.Sprintf("%s-%d", w.name, w.serial)
}

func (w *soakWriter) step() {
	ctx := w.t.Context()
	w.removeUnknown()
	switch roll := w.dice.IntN(100); {
	case len(w.own) < 2:
		w.unmade = cmp.Or(w.unmade, w.unique())
		if _, err := w.client.Create(ctx, w.unmade, api.WorkspaceOptions{}); err == nil {
			w.own, w.unmade = append(w.own, &soakWorkspace{w.unmade, map[string]writeOutcome{}}), ""
		}
	case roll < 2:
		w.own = append(w.own[1:], w.own[0])
	case roll < 3:
		if _, err := w.client.Stop(ctx, w.own[0].name); w.succeeded(w.own[0], err) {
			w.count("stops")
		}
	case roll < 5 && len(w.own) == 2:
		fork := &soakWorkspace{w.unique(), maps.Clone(w.own[0].writes)}
		if _, err := w.client.Fork(ctx, w.own[0].name, fork.name); w.succeeded(w.own[0], err) {
			w.own = append(w.own, fork)
			w.count("forks")
		} else {
			w.unknown = append(w.unknown, fork.name)
		}
	case roll < 5:
		w.removeFirst()
	case roll < 10:
		w.audit(w.own[0])
	default:
		w.write(w.own[0])
	}
}

// succeeded allows a call to fail, but not because its workspace is gone.
func (w *soakWriter) succeeded(ws *soakWorkspace, err error) bool {
	_, lost := errors.AsType[*pool.LostError](err)
	if lost || errors.Is(err, pool.ErrNotFound) || errors.Is(err, pool.ErrSaveMissing) || errors.Is(err, pool.ErrSaveDamaged) {
		w.t.Errorf("%s: %s is gone: %v", time.Now().Format(time.TimeOnly), ws.name, err)
		w.count("workspaces lost")
		w.own = slices.DeleteFunc(w.own, func(other *soakWorkspace) bool { return other == ws })
		w.unknown = append(w.unknown, ws.name)
	}
	return err == nil
}

func (w *soakWriter) write(ws *soakWorkspace) {
	text, sandbox := w.unique(), w.client.Sandbox(ws.name)
	res := api.ExecResult{Outcome: api.Outcome{Status: container.StatusOK}}
	var err error
	if script := []string{`echo "$0" >> log`, `echo "$0" >> ~/log`, ""}[w.dice.IntN(3)]; script != "" {
		res, err = sandbox.Exec(w.t.Context(), api.Exec{Command: api.Command{Cmd: []string{"sh", "-c", script, text}}}, api.Streams{})
	} else {
		err = api.OpWriteFile.Call(w.t.Context(), sandbox, api.WriteFileArgs{Path: "uploads/" + text, From: strings.NewReader(text + "\n")})
	}
	switch {
	case w.succeeded(ws, err) && res.Status == container.StatusOK:
		ws.writes[text] = writeAcknowledged
		w.count("writes acknowledged")
		w.count(w.acks())
	case api.KindOf(err) == api.KindNotRun:
		w.count("writes refused")
	default:
		ws.writes[text] = writeUnknown
		w.count("writes with no verdict")
	}
}

// audit compares a workspace's files with the log, and reports whether it could read them.
func (w *soakWriter) audit(ws *soakWorkspace) bool {
	read := shell(`mkdir -p uploads && touch log ~/log && cat log ~/log && find uploads -name 'writer*' -exec cat {} +`)
	res, err := w.client.Sandbox(ws.name).Exec(w.t.Context(), api.Exec{Command: read}, api.Streams{})
	if !w.succeeded(ws, err) || res.Status != container.StatusOK {
		return false
	}
	w.count("audits")
	found := map[string]bool{}
	for text := range strings.FieldsSeq(res.Stdout) {
		if found[text] || ws.writes[text] == writeNotRun {
			w.t.Errorf("%s has %q, which was refused, or ran twice, or is another's", ws.name, text)
		}
		found[text], ws.writes[text] = true, writeAcknowledged // what has been read must stay too
	}
	var lost []string
	for text, outcome := range ws.writes {
		if outcome == writeAcknowledged && !found[text] {
			lost, ws.writes[text] = append(lost, text), writeUnknown
			w.count("writes lost")
		}
	}
	if len(lost) > 0 {
		w.t.Errorf("%s: %s has lost %v", time.Now().Format(time.TimeOnly), ws.name, lost)
	}
	return true
}

func (w *soakWriter) removeFirst() {
	if first := w.own[0]; w.audit(first) {
		w.own, w.unknown = w.own[1:], append(w.unknown, first.name)
	}
}

func (w *soakWriter) removeUnknown() {
	w.unknown = slices.DeleteFunc(w.unknown, func(name string) bool {
		err := w.client.Delete(w.t.Context(), name)
		if err == nil {
			w.count("removals")
		}
		return err == nil || errors.Is(err, pool.ErrNotFound)
	})
}

// finish takes one step towards having no workspace, and reports whether that is reached.
func (w *soakWriter) finish() bool {
	if w.unmade != "" {
		w.unknown, w.unmade = append(w.unknown, w.unmade), ""
	}
	if len(w.own) > 0 {
		w.removeFirst()
	}
	w.removeUnknown()
	return len(w.own)+len(w.unknown) == 0
}

// serveOn starts that program's server on the engine at host, with the busybox image. The caller ends it.
func serveOn(t *testing.T, binary, host, state string, args ...string) *testServer {
	t.Helper()
	cmd := exec.Command(binary, append([]string{"serve", "--pull", "never", "--image", busybox, "--listen", "unix://" + filepath.Join(state, "api.sock")}, args...)...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+host, "WARMPOOL_STATE_DIR="+state, "WARMPOOL_TOKEN="+testToken)
	s := &testServer{t: t, state: state, process: startLiveCLI(t, cmd)}
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	})
	s.process.stdout.await(t, "\n", 1)
	s.host = strings.TrimSpace(s.process.stdout.String())
	var err error
	s.Client, err = client.New(s.host, testToken)
	check(t, err)
	return s
}

// awaitEmpty waits until the engine has no container, and no volume but a guest's. It
// prunes as any start of warmpool does, which gets a killed process's jobs but no workspace.
func (e *privateEngine) awaitEmpty(t *testing.T) {
	t.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
		}
	}()
	eventually(t, "the engine is empty", func() bool {
		_, pruneErr := container.Prune(t.Context(), docker.Engine{Host: e.host})
		containers, listErr := e.api.ContainerList(t.Context(), dockerapi.ListOptions{All: true})
		volumes, err := e.api.VolumeList(t.Context(), volume.ListOptions{})
		left = nil
		for _, c := range containers {
			left = append(left, fmt.Sprint(c.State, " container ", c.Names, time.Unix(c.Created, 0), c.Labels))
		}
		for _, v := range volumes.Volumes {
			if !strings.HasPrefix(v.Name, "warmpool-guest-") && !isAccountsVolume(v.Name) {
				left = append(left, fmt.Sprint("volume ", v.Name, " ", v.CreatedAt, v.Labels))
			}
		}
		return cmp.Or(pruneErr, listErr, err) == nil && len(left) == 0
	})
}

// relay is a second socket of a private engine, which can be taken away while the engine runs on.
type relay struct {
	t      *testing.T
	path   string
	engine *privateEngine
	cut    func() // closes the socket and every connection
}

func newRelay(t *testing.T, path string, e *privateEngine) *relay {
	r := &relay{t: t, path: path, engine: e}
	r.listen()
	t.Cleanup(func() { r.cut() })
	return r
}

func (r *relay) listen() {
	listener, err := net.Listen("unix", r.path)
	check(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	r.cut = func() { listener.Close(); cancel() }
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(ctx, front)
		}
	}()
}

func (r *relay) serve(ctx context.Context, front net.Conn) {
	defer front.Close()
	back, err := r.engine.api.Dialer()(ctx)
	if err != nil {
		return
	}
	defer back.Close()
	defer context.AfterFunc(ctx, func() { back.Close() })()
	go func() {
		defer back.Close()
		_, _ = io.Copy(back, front)
	}()
	_, _ = io.Copy(front, back)
}
