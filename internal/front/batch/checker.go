package batch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"

	"github.com/warmpool/warmpool/internal/service/api"
)

// minRestart is less than a server takes to stop and start again. After a silence
// that long, it may have other flags.
const minRestart = 100 * time.Millisecond

// checker learns the settings of each pool that a batch uses, and holds them to
// those of the verdicts so far. A target is a job's own pool and image keys.
type checker struct {
	opts   Options
	salt   string
	hasher envHasher
	asking singleflight.Group

	mu      sync.Mutex
	heard   time.Time // when the service last gave settings or a verdict
	current map[api.LeaseOptions]*encodedSettings
	earlier map[api.LeaseOptions][]settings
}

type encodedSettings struct {
	settings
	json []byte
}

func newChecker(opts Options, earlier []settings) *checker {
	if opts.Settings == nil {
		opts.Settings = func(context.Context, api.LeaseOptions) (unknown api.PoolSettings, _ error) { return unknown, nil }
	}
	c := &checker{opts: opts, current: map[api.LeaseOptions]*encodedSettings{}, earlier: map[api.LeaseOptions][]settings{}}
	for _, s := range earlier {
		c.earlier[s.target()] = append(c.earlier[s.target()], s)
		c.salt = cmp.Or(c.salt, s.EnvSalt) // a file with one salt costs one hash
	}
	c.salt = cmp.Or(c.salt, rand.Text())
	return c
}

// checkAll fails unless the pools of these results are as they were.
func (c *checker) checkAll(ctx context.Context, earlier []settings) error {
	for _, s := range earlier {
		_, err := c.settings(ctx, s.target())
		if _, ok := errors.AsType[*ChangedError](err); ok || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		} else if err != nil {
			return &ChangedError{[]string{fmt.Sprintf("they ran in %s, which cannot be had to compare: %v", s.describeImage(), err)}}
		}
	}
	return nil
}

// settings returns those of a job that starts now, or a [*ChangedError].
func (c *checker) settings(ctx context.Context, target api.LeaseOptions) (*encodedSettings, error) {
	c.mu.Lock()
	if time.Since(c.heard) >= minRestart {
		clear(c.current)
	}
	known := c.current[target]
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}
	answer, err, _ := c.asking.Do(fmt.Sprintf("%q", target), func() (any, error) { return c.ask(ctx, target) })
	known, _ = answer.(*encodedSettings)
	return known, err
}

func (c *checker) ask(ctx context.Context, target api.LeaseOptions) (*encodedSettings, error) {
	pool, err := c.opts.Settings(ctx, target)
	if err != nil {
		if api.KindOf(err) == api.KindUnknown { // whatever became of the question, no job was sent
			err = &api.Error{Kind: api.KindNotRun, Err: err}
		}
		return nil, err
	}
	base := newSettings(target, pool, c.opts.Defaults)
	salted := func(salt string) (s settings, err error) {
		if s = base; len(s.Env) > 0 && salt != "" {
			s.EnvSalt = salt
			s.EnvHash, err = c.hasher.hash(pool.Env, salt)
		}
		return s, err
	}

	var earlier []settings
	if !c.opts.Force {
		c.mu.Lock()
		earlier = c.earlier[target]
		c.mu.Unlock()
	}
	for _, old := range earlier {
		s, err := salted(old.EnvSalt)
		if err != nil {
			return nil, err
		}
		if changes := s.changesSince(old); len(changes) > 0 {
			return nil, &ChangedError{changes}
		}
	}

	found := new(encodedSettings)
	if found.settings, err = salted(c.salt); err != nil {
		return nil, err
	}
	if found.json, err = json.Marshal(found.settings, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current[target], c.earlier[target] = found, []settings{found.settings}
	c.heard = time.Now()
	return found, nil
}

// checkImage takes each verdict, and fails if its pool has moved to another image.
func (c *checker) checkImage(expected settings, imageID string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if imageID == expected.ImageID || expected.ImageID == "" {
		c.heard = time.Now()
		return nil
	}
	clear(c.current)
	if c.opts.Force {
		return nil
	}
	actual := expected
	actual.ImageID = imageID
	return &ChangedError{actual.changesSince(expected)}
}

// appendTo returns a result's line with s as its last key.
func (s *encodedSettings) appendTo(line []byte) []byte {
	const end = "}\n"
	return append(append(append(line[:len(line)-len(end)], `,"settings":`...), s.json...), end...)
}
