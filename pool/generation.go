package pool

import (
	"cmp"
	"context"
	"reflect"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/security"
)

// generation is one kind of a pool's containers. An update that changes them starts another.
type generation struct {
	template *container.Template

	// Under Pool.mu:
	first measurement // zero until a container has started
	// holds counts its containers and the calls to its engine, and one more while it
	// is the pool's current one. The last to go closes the template.
	holds int
}

// measurement is what a generation learns from its first container.
type measurement struct {
	boundary security.Boundary
	gaps     []security.Gap
	template *sandbox.Template
}

// settings are what an update replaces, in one step.
type settings struct {
	Config // with its defaults filled in
	*generation
}

// newSettings reaches the engine, and makes no container.
func newSettings(ctx context.Context, config Config) (*settings, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	template, err := container.Prepare(ctx, config.Engine, config.Spec, container.Options{
		Policy: config.Policy, OnPull: config.OnPull, BuildOutput: config.BuildOutput, PreloadOptional: config.onDemand, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	if config.MaxSize == 0 {
		config.MaxSize = defaultMaxSize(template.Info(), config.MinIdle)
	}
	return &settings{config, &generation{template: template, holds: 1}}, nil
}

// sameContainers reports whether the containers of s would be like those of other.
func (s *settings) sameContainers(other *settings) bool {
	sameEngine := reflect.DeepEqual
	if reflect.ValueOf(s.Engine).Kind() == reflect.Pointer {
		sameEngine = func(a, b any) bool { return a == b }
	}
	info := s.template.Info()
	return sameEngine(s.Engine, other.Engine) && reflect.DeepEqual(s.Spec, other.Spec) && reflect.DeepEqual(s.Policy, other.Policy) &&
		info.ImageID != "" && reflect.DeepEqual(info, other.template.Info())
}

// current returns the settings in force.
func (p *Pool) current() *settings { return p.settings.Load() }

// hold returns the current generation, whose template stays open until release.
func (p *Pool) hold() *generation {
	p.mu.Lock()
	defer p.mu.Unlock()
	g := p.current().generation
	g.holds++
	return g
}

func (p *Pool) release(g *generation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.holds--; g.holds > 0 || p.open.Err() != nil { // Close sees to all that are left
		return
	}
	delete(p.generations, g)
	p.background.Go(func() {
		if err := g.template.Close(); err != nil {
			p.current().Logger.Warn().Err(err).Msg("the containers of an earlier configuration have left something on the engine")
		}
	})
}

// measured describes the current generation. Its template may be closed at any time.
func (p *Pool) measured() measurement {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current().first
}

// withTemplate calls use with the current generation's template, once that has had a container.
func (p *Pool) withTemplate(use func(*sandbox.Template) error) error {
	g := p.hold()
	defer p.release(g)
	if template := p.templateOf(g); template != nil {
		return use(template)
	}
	return nil
}

func (p *Pool) templateOf(g *generation) *sandbox.Template {
	p.mu.Lock()
	defer p.mu.Unlock()
	return g.first.template
}

// followGateOf has p's older containers reach no more than those of next's current generation
// may. The host makes their connections, so what an operator takes away need not wait for them to end.
func (p *Pool) followGateOf(next *Pool) {
	current := next.measured().template
	p.mu.Lock()
	defer p.mu.Unlock()
	for g := range p.generations {
		if old := g.first.template; old != nil && current != nil && old != current && old.Blueprint().Gate.Successor != nil {
			old.Blueprint().Gate.Successor.Store(&current.Blueprint().Gate)
		}
	}
}

// closeGenerations needs p.mu.
func (p *Pool) closeGenerations() (err error) {
	for g := range p.generations {
		err = cmp.Or(err, g.template.Close())
	}
	return err
}
