package docker

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/google/uuid"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// The containerd image store drops an image when a build takes its last tag, even
// under running containers. So a driver holds its image with a tag of its own,
// "warmpool-hold:EXPIRY-UUID". The expiry lets a prune remove a dead host's.
// On any store, that also keeps a prune from a built image.
const (
	holdRepository = "warmpool-hold"
	holdLifetime   = 24 * time.Hour
	holdRenewal    = time.Hour
)

// hold keeps an image on the engine until c.release is called.
func (c *conn) hold(ctx context.Context, imageID string) error {
	tag, err := c.addHold(ctx, imageID)
	if err != nil {
		return fmt.Errorf("tag it, so that it outlasts a rebuild: %w", err)
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for tick := time.Tick(holdRenewal); ; {
			select {
			case <-life.Done():
				c.removeHold(life, tag)
				return
			case <-tick:
				if next, err := c.addHold(life, imageID); err == nil {
					c.removeHold(life, tag)
					tag = next
				}
			}
		}
	})
	c.release = func() { end(); renewer.Wait() }
	return nil
}

func (c *conn) addHold(ctx context.Context, imageID string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.CleanupTimeout)
	defer cancel()
	tag := fmt.Sprintf("%s:%d-%s", holdRepository, time.Now().Add(holdLifetime).Unix(), uuid.NewString())
	return tag, c.cleaner.Create(ctx, func(ctx context.Context) error { return c.explain(c.api.ImageTag(ctx, imageID, tag)) }, c.untag(tag))
}

// removeHold takes the image too if that was its last tag, unless a container
// uses it. What it leaves, a prune removes after the expiry.
func (c *conn) removeHold(ctx context.Context, tag string) {
	ctx, cancel := driver.CleanupContext(ctx)
	defer cancel()
	if _, err := c.untag(tag)(ctx); err != nil {
		c.cleaner.Retry(c.untag(tag))
	}
}

// untag fails only if the engine is slow to answer. One that is down, or that refuses,
// is not worth an error from Close, since the tag expires.
func (c *conn) untag(tag string) driver.Removal {
	return func(ctx context.Context) (bool, error) {
		_, err := c.api.ImageRemove(ctx, tag, image.RemoveOptions{})
		if err != nil && ctx.Err() != nil {
			return false, c.explain(ctx.Err())
		}
		return err == nil, nil
	}
}

func (c *conn) pruneHolds(ctx context.Context) error {
	held, err := c.api.ImageList(ctx, image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", holdRepository))})
	if err != nil {
		return fmt.Errorf("list images: %w", c.explain(err))
	}
	for _, found := range held {
		for _, tag := range shortTags(found) {
			rest, ours := strings.CutPrefix(tag, holdRepository+":")
			seconds, _, _ := strings.Cut(rest, "-")
			if expiry, err := strconv.ParseInt(seconds, 10, 64); ours && err == nil && expiry < time.Now().Unix() {
				c.removeHold(ctx, tag)
			}
		}
	}
	return nil
}
