package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// roles returns the folders that a save covers, by their names in a [driver.Claim].
// It leaves out those in the user's mounts, and one that is a part of the other.
func (b *Blueprint) roles() map[string]string {
	roles := map[string]string{driver.RoleWorkdir: b.Setup.Workdir}
	if b.Setup.Home != b.Setup.Workdir {
		roles[driver.RoleHome] = b.Setup.Home
	}
	maps.DeleteFunc(roles, func(_, dir string) bool {
		isPart := func(seed wire.Seed) bool {
			return paths.Under(dir, seed.Dir) && slices.Contains(seed.Folders, dir[len(seed.Dir)+1:])
		}
		return slices.ContainsFunc(b.Setup.Seeds, isPart) || slices.ContainsFunc(b.Plan.Mounts, func(m driver.Mount) bool { return paths.Within(dir, m.Target) })
	})
	for _, dir := range b.Setup.Inner {
		sum := sha256.Sum256([]byte(dir))
		roles[fmt.Sprintf("%s%x", driver.RoleInner, sum[:4])] = dir
	}
	return roles
}

// Claim describes where the container's files are, and changes nothing. It is the
// zero Claim on an engine that is no [driver.Claimer].
func (c *Container) Claim(ctx context.Context) (driver.Claim, error) {
	claimer, ok := c.template.driver.(driver.Claimer)
	if !ok {
		return driver.Claim{}, nil
	}
	return claimer.Describe(ctx, c.id, c.blueprint.roles())
}

// StartOn is Start with the claim's volumes as the workdir and HOME, and their owner
// as the user. It changes nothing in them, and neither its failure nor the container's
// removal takes them. If one is missing, the error matches [driver.ErrFilesGone].
func (t *Template) StartOn(ctx context.Context, claim driver.Claim) (*Container, error) {
	if _, ok := t.driver.(driver.Claimer); !ok {
		return nil, fmt.Errorf("the %s engine cannot start a container on the files of another", t.driver.Info().Name)
	}
	b, err := t.Blueprint().on(claim)
	if err != nil {
		return nil, fmt.Errorf("start a container on the files of %s: %w", claim.Container, err)
	}
	return t.start(ctx, b)
}

// on returns a copy of b that uses the claim's volumes.
func (b *Blueprint) on(claim driver.Claim) (*Blueprint, error) {
	if len(claim.Volumes) == 0 {
		return nil, fmt.Errorf("%w: they were on no volume", driver.ErrFilesGone)
	}
	roles := b.roles()
	for role := range claim.Volumes {
		if roles[role] == "" {
			return nil, fmt.Errorf("its %s has no folder now, since a mount or the workdir covers it: put --workdir and the mounts back as they were", role)
		}
	}

	next := *b
	next.Plan.Claim, next.Setup.Claimed, next.Setup.Seeds, next.Plan.Vacant = &claim, true, nil, ""
	if claim.UID != b.Plan.UID || claim.GID != b.Plan.GID {
		next.Plan.Groups = nil
	}
	next.Plan.UID, next.Plan.GID, next.Plan.KeepID = claim.UID, claim.GID, claim.KeepID
	next.Want.UID, next.Want.GID = claim.UID, claim.GID
	next.Plan.Scratch, next.Setup.Scratch = slices.Clone(b.Plan.Scratch), slices.Clone(b.Setup.Scratch)
	for role, dir := range roles {
		area := driver.Scratch{Path: dir, Disk: true, Volume: claim.Volumes[role]}
		if area.Volume == "" && strings.HasPrefix(role, driver.RoleInner) { // that of an image which came later
			continue
		} else if area.Volume == "" { // what was written there would not outlive the container
			return nil, fmt.Errorf("it had no %s of its own, and would have one now: put --workdir and the mounts back as they were", role)
		}
		if i := slices.IndexFunc(next.Plan.Scratch, func(s driver.Scratch) bool { return s.Path == dir }); i >= 0 {
			next.Plan.Scratch[i] = area
		} else {
			next.Plan.Scratch, next.Setup.Scratch = append(next.Plan.Scratch, area), append(next.Setup.Scratch, dir)
		}
	}
	return &next, nil
}
