//go:build linux

package disk

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The file systems are read as often as a writer at fastestRate needs to reach the limit.
	fastestRate              = 4 << 30 // bytes a second
	minInterval, maxInterval = 10 * time.Millisecond, time.Second
	// A walk that statfs gives no reason for, or that idle commands give none for,
	// comes after routineInterval, and takes at most one part in routineShare of the time.
	routineInterval = 2 * time.Second
	routineShare    = 50
	// After a false alarm, which a busy neighbour can raise without end, the next
	// walk waits this many times as long as that one took.
	falseAlarmRest = 4
)

// Guest is what a [Bound] needs of the guest.
type Guest interface {
	// Running reports whether any command has a process.
	Running() bool
	// CPUTime is that of all commands so far.
	CPUTime() time.Duration
	// Commands describes those that have a process, or whose end is being recorded.
	Commands() map[ID]Command
	// Kill ends a command's processes, and waits for that.
	Kill(ID)
	// Blocking runs work that makes slow system calls.
	Blocking(work func())
}

// Bound keeps some folders within a limit. With no limit its methods do nothing.
type Bound struct {
	guest   Guest
	folders Folders
	limit   atomic.Int64

	lending sync.RWMutex // see walker

	// measuring is held from a walk to its consequences. It comes after
	// Guest.Blocking and before mu.
	measuring sync.Mutex
	excess    *excess // nil while the files are within the limit
	excused   int     // see maxExcused

	mu       sync.Mutex
	gauge    gauge
	timer    *time.Timer
	watching bool // the timer is set, or its function runs
	last     measurement
	// Since last: by the gauge, and by the count of the uploads and of the commands that have ended.
	grown, shrunk, counted int64
	// ceiling is the size beyond which there is something to do.
	ceiling int64
	// crossed is when the files were found over the limit. It is zero if they are
	// not, or once a command has been blamed.
	crossed time.Time
	// written is the work of finished.
	written int64
	blamed  map[ID]bool
	// turnover counts the starts and the ends of commands.
	turnover int
}

// measurement is the outcome of a walk.
type measurement struct {
	bytes int64
	at    time.Time // zero if the size is not known
	took  time.Duration
	cpu   time.Duration // Guest.CPUTime before it
	grew  bool          // since the walk before
}

// New returns a Bound with no limit.
func New(guest Guest, folders Folders) *Bound {
	return &Bound{guest: guest, folders: folders, blamed: map[ID]bool{}}
}

// Set changes the limit. Zero or less is none.
func (b *Bound) Set(limit int64) {
	b.measuring.Lock()
	defer b.measuring.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.limit.Load()
	if limit <= 0 && old > 0 {
		limit = 1 << 62 // a check may be under way
	} else if limit <= 0 || limit == old {
		return
	}
	b.gauge = newGauge(b.folders.Roots)
	b.limit.Store(limit)
	b.forget()
	b.watch()
}

// forget makes the size unknown. Both locks are held.
func (b *Bound) forget() {
	b.excess, b.last, b.ceiling, b.crossed = nil, measurement{}, b.limit.Load(), time.Time{}
	b.grown, b.shrunk, b.counted = 0, 0, 0
}

// Forget says that the folders have been filled anew.
func (b *Bound) Forget() { _ = b.Reset(func() error { return nil }) }

// Reset runs work that empties the folders, with no walk beside it.
func (b *Bound) Reset(work func() error) error {
	if b.limit.Load() == 0 {
		return work()
	}
	b.measuring.Lock()
	defer b.measuring.Unlock()
	err := work()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gauge.read()
	b.forget()
	clear(b.blamed)
	return err
}

// KeepModes keeps walks from unlocking folders, until release is called.
func (b *Bound) KeepModes() (release func()) {
	b.lending.Lock()
	return b.lending.Unlock
}

// Starting announces a command, whose processes are watched for as long as any is left.
func (b *Bound) Starting() {
	if b.limit.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turnover++
	b.watch()
}

// Ended reports whether a command that started at begun has run into the limit.
// It has changed written bytes of files, and Guest.Commands still lists it.
func (b *Bound) Ended(id ID, begun time.Time, written int64) bool {
	if b.limit.Load() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turnover++
	b.counted += written
	if b.poll(); b.suspect() && !b.blamed[id] {
		b.mu.Unlock()
		b.guest.Blocking(func() { b.measure(id, true) })
		b.mu.Lock()
	}
	b.written += written
	defer delete(b.blamed, id)
	return b.blamed[id] || b.crossed.After(begun)
}

// watch makes sure that a check will come. mu is held.
func (b *Bound) watch() {
	if b.watching {
		b.poll()
		return
	}
	b.gauge.read() // nothing of ours has run, so the change is others'
	b.watching = true
	if b.timer == nil {
		b.timer = time.AfterFunc(b.interval(), b.check)
	} else {
		b.timer.Reset(b.interval())
	}
}

// poll reads the gauge. mu is held.
func (b *Bound) poll() {
	grown, shrunk := b.gauge.read()
	b.grown, b.shrunk = b.grown+grown, b.shrunk+shrunk
}

// estimate is the most that the files are likely to hold. mu is held.
func (b *Bound) estimate() int64 { return b.last.bytes + max(b.grown, b.counted) }

// suspect reports whether the files may have passed the ceiling, or come back
// from beyond the limit. mu is held.
func (b *Bound) suspect() bool {
	return b.estimate() > b.ceiling || b.last.bytes > b.limit.Load() && b.shrunk > margin
}

// interval is the time to the next check. mu is held.
func (b *Bound) interval() time.Duration {
	if b.last.at.IsZero() {
		return minInterval
	}
	seconds := min(float64(b.ceiling-b.estimate())/fastestRate, maxInterval.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), minInterval)
}

// check is the timer's function.
func (b *Bound) check() {
	b.mu.Lock()
	b.poll()
	// Under mu, so that a command that starts now finds watching as it will stay.
	if b.watching = b.guest.Running(); !b.watching {
		b.mu.Unlock()
		return
	}
	last, suspect := b.last, b.suspect()
	b.mu.Unlock()

	age := time.Since(last.at)
	routine := age > max(routineInterval, routineShare*last.took)
	alarm := suspect && (last.grew || age > falseAlarmRest*last.took)
	if last.at.IsZero() || alarm && routine || (alarm || routine) && b.guest.CPUTime() != last.cpu {
		b.guest.Blocking(func() { b.measure(finished, suspect) })
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer.Reset(b.interval())
}
