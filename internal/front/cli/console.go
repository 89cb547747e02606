package cli

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// console is stderr. On a terminal it can show one progress bar, which it
// takes away while other text is written.
type console struct {
	terminal bool

	mu  sync.Mutex
	w   io.Writer
	bar *progressbar.ProgressBar
}

func newConsole(f *os.File) *console {
	return &console{w: f, terminal: isTerminal(f) && os.Getenv("TERM") != "dumb"}
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	return c.w.Write(p)
}

// progress draws the bar, with options if it is new. A total of 0 is unknown.
// A bar that cannot be drawn is no reason to stop, so errors are dropped.
func (c *console) progress(label string, current, total int64, options ...progressbar.Option) {
	if !c.terminal {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if total <= 0 {
		total = -1
	} else {
		current = min(current, total-1) // a full bar takes no more updates, and a pull's total can grow
	}
	if c.bar == nil {
		c.bar = progressbar.NewOptions64(total, append(options,
			progressbar.OptionSetWriter(c.w),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetSpinnerChangeInterval(0), // no goroutine that draws outside the lock
			progressbar.OptionSpinnerType(9),
		)...)
	}
	if total > 0 && total != c.bar.GetMax64() {
		c.bar.ChangeMax64(total)
	}
	c.bar.Describe(label)
	_ = c.bar.Set64(current)
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}
