//go:build linux

package save

import (
	"io"
	"sync"
	"time"

	"github.com/warmpool/warmpool/internal/sandbox/layer"
)

// output is a pass's layer. It starts with its first entry, and has a folder that
// has not changed only once something in it has.
type output struct {
	to      io.Writer
	layer   *layer.Writer
	parents []layer.Entry // that are not in the layer yet
}

func (o *output) entry(e layer.Entry) error {
	if o.layer == nil {
		o.layer = layer.NewWriter(o.to)
	}
	for _, parent := range o.parents {
		if err := o.layer.Entry(parent); err != nil {
			return err
		}
	}
	o.parents = o.parents[:0]
	return o.layer.Entry(e)
}

// enter begins a folder that has not changed, and leave ends any folder.
func (o *output) enter(dir layer.Entry) { o.parents = append(o.parents, dir) }
func (o *output) leave()                { o.parents = o.parents[:max(len(o.parents)-1, 0)] }

func (o *output) close() error {
	if o.layer == nil {
		return nil
	}
	return o.layer.Close()
}

// pause stops the writers until p.resume is called, or the host stalls.
func (p *pass) pause() {
	p.resume = sync.OnceFunc(p.writers.Pause())
	p.out.to = stallGuard{p.out.to, p.resume}
}

type stallGuard struct {
	to      io.Writer
	stalled func()
}

func (g stallGuard) Write(b []byte) (int, error) {
	defer time.AfterFunc(stalledAfter, g.stalled).Stop()
	return g.to.Write(b)
}
