package integration

import (
	"cmp"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	dockerapi "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/container/docker"
	"github.com/warmpool/warmpool/internal/front/batch"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/pool"
)

var (
	soakJobs = flag.Int("soak.jobs", 2000, "how many jobs TestSoak runs")
	soakSeed = flag.Uint64("soak.seed", 1, "chooses TestSoak's jobs and faults")
)

const (
	soakWorkers = 4
	// The one batch gets its jobs in rounds, and is measured at rest between them.
	soakRounds = 10
	// restartSpan is about how long a restart takes. A round's jobs are spread
	// over it, or a short round would be over before the engine had stopped.
	restartSpan = 20 * time.Second
)

type soak struct {
	t       *testing.T
	engine  *privateEngine
	pool    *pool.Pool
	results string
	dice    *rand.Rand

	done            atomic.Int64
	kills, restarts int
}

// TestSoak is not parallel, since it measures the whole process.
func TestSoak(t *testing.T) {
	jobs, seed := *soakJobs, *soakSeed
	s := &soak{
		t: t, engine: newPrivateEngine(t, "debian"),
		results: filepath.Join(t.TempDir(), "results.jsonl"), dice: rand.New(rand.NewPCG(seed, seed)),
	}
	var err error
	s.pool, err = pool.New(t.Context(), pool.Config{
		Engine: docker.Engine{Host: s.engine.host}, MinIdle: soakWorkers, MaxSize: soakWorkers,
		// On disk, so that each container has volumes to leave behind.
		Spec: container.Spec{Image: debian, Pull: container.PullNever, Memory: 64 << 20, Storage: container.StorageDisk},
	})
	check(t, err)
	defer s.pool.Close()

	begun := time.Now()
	var samples []footprint
	s.batch(false, func(input io.Writer) {
		for round := range soakRounds {
			restart := round == 4 || jobs >= 20_000 && round%3 == 1
			s.round(input, jobs*round/soakRounds, jobs*(round+1)/soakRounds, restart)
			samples = append(samples, s.measure())
		}
	})
	first := tallySoak(t, s.results, seed, jobs)
	t.Logf("%d jobs of seed %d in %v, with %d kills and %d restarts: %+v",
		jobs, seed, time.Since(begun).Round(time.Second), s.kills, s.restarts, first)
	hit := first.unknown + first.notRun
	if first != (soakTally{unknown: first.unknown, notRun: first.notRun}) {
		t.Error("want no job lost, duplicated, wrong or seeing another's state")
	}
	if most := s.kills + s.restarts*soakWorkers; hit > most {
		t.Errorf("%d jobs have no verdict, but the faults explain at most %d", hit, most)
	}

	summary := s.batch(true, func(input io.Writer) {
		for n := range jobs {
			check(t, writeSoakJob(input, seed, n))
		}
	})
	last := tallySoak(t, s.results, seed, jobs)
	t.Logf("after a resume: %+v, %+v", last, summary)
	if last != (soakTally{}) || summary.Resumed != jobs-hit {
		t.Errorf("want the resume to run %d jobs, and every job to have its right result", hit)
	}

	t.Logf("containers destroyed: %v", s.pool.Stats().Destroyed)
	check(t, s.pool.Close())
	s.checkNoLeftovers()
	checkFlat(t, samples)
}

// batch runs one batch on the jobs that feed writes.
func (s *soak) batch(resume bool, feed func(input io.Writer)) (summary batch.Summary) {
	out, err := batch.OpenFile(s.results, resume, false)
	check(s.t, err)
	r, w := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		summary, err = batch.Run(s.t.Context(), local.New(s.pool), r, out, batch.Options{
			Jobs: soakWorkers, EngineWait: 2 * waitTimeout,
			OnProgress: func(now batch.Summary) { s.done.Store(int64(now.Done())) },
		})
		r.CloseWithError(err)
		err = errors.Join(err, out.Close())
	})
	feed(w)
	w.Close()
	running.Wait()
	check(s.t, err)
	return summary
}

// round runs the jobs in [from, to) under faults, and waits for their results.
func (s *soak) round(input io.Writer, from, to int, restart bool) {
	restarted := make(chan struct{})
	fed := make(chan error, 1)
	go func() {
		var err error
		for n := from; n < to && err == nil; n++ {
			select {
			case <-restarted:
			case <-time.After(restartSpan / time.Duration(to-from)):
			}
			err = writeSoakJob(input, *soakSeed, n)
		}
		fed <- err
	}()
	if restart {
		s.engine.control(s.t, "restart")
		s.restarts++
	}
	close(restarted)

	kills := 1 + (to-from)/1000
	stretch := (to - from) / kills
	for i := range kills {
		s.awaitResults(from + i*stretch + s.dice.IntN(stretch/2+1))
		s.killOne()
	}
	check(s.t, <-fed)
	s.awaitResults(to)
}

func (s *soak) awaitResults(n int) {
	for done := s.done.Load(); done < int64(n); done = s.done.Load() {
		eventually(s.t, "another job has its result", func() bool { return s.done.Load() > done })
	}
}

func (s *soak) killOne() {
	eventually(s.t, "a container is killed", func() bool {
		running, err := s.engine.api.ContainerList(s.t.Context(), dockerapi.ListOptions{})
		if err != nil || len(running) == 0 { // Podman fails a listing when a container goes meanwhile
			return false
		}
		s.kills++ // even a kill that reports an error may have struck
		return s.engine.api.ContainerKill(s.t.Context(), running[s.dice.IntN(len(running))].ID, "KILL") == nil
	})
}

var anonymousVolume = regexp.MustCompile(`^[0-9a-f]{64}$`)

// checkNoLeftovers prunes nothing, but gives a container that could not be
// removed during a restart the time to end by itself.
func (s *soak) checkNoLeftovers() {
	var left []string
	defer func() { s.t.Logf("%d leftovers %v", len(left), left) }()
	eventually(s.t, "no container or anonymous volume is left", func() bool {
		containers, listErr := s.engine.api.ContainerList(s.t.Context(), dockerapi.ListOptions{All: true})
		volumes, err := s.engine.api.VolumeList(s.t.Context(), volume.ListOptions{})
		left = nil
		for _, c := range containers {
			left = append(left, c.State+" container "+c.ID)
		}
		for _, v := range volumes.Volumes {
			if anonymousVolume.MatchString(v.Name) {
				left = append(left, "volume "+v.Name)
			}
		}
		return cmp.Or(listErr, err) == nil && len(left) == 0
	})
}

// footprint is what this process holds.
type footprint struct{ heapKiB, goroutines, descriptors int }

// measure waits until the pool is full again, so that samples are alike.
func (s *soak) measure() footprint {
	eventually(s.t, "the pool has refilled", func() bool { return s.pool.Stats().Idle == soakWorkers })
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	open, err := os.ReadDir("/proc/self/fd")
	check(s.t, err)
	return footprint{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(open)}
}

// checkFlat compares the least of the first three samples with the least of the
// last three: a leak raises the floor, and work in progress does not. The slack
// is less than one goroutine or descriptor a kill, and in a run of 100,000
// less than 16 bytes a job.
func checkFlat(t *testing.T, samples []footprint) {
	t.Helper()
	t.Logf("samples: %+v", samples)
	for _, m := range []struct {
		name  string
		slack int
		of    func(footprint) int
	}{
		{"KiB of heap", 1024, func(f footprint) int { return f.heapKiB }},
		{"goroutines", 6, func(f footprint) int { return f.goroutines }},
		{"descriptors", 4, func(f footprint) int { return f.descriptors }},
	} {
		least := func(some []footprint) int {
			return m.of(slices.MinFunc(some, func(a, b footprint) int { return m.of(a) - m.of(b) }))
		}
		if early, late := least(samples[:3]), least(samples[len(samples)-3:]); late > early+m.slack {
			t.Errorf("%s grew from %d to %d", m.name, early, late)
		}
	}
}
