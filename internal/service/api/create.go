package api

import (
	"context"
	"errors"

	"github.com/warmpool/warmpool/pool"
)

// CreateWithDefault is [Workspaces.Create] with an image that only a new workspace
// gets, and only if the options name no pool, image or snapshot. One that exists
// comes back in its own.
func CreateWithDefault(ctx context.Context, s Workspaces, name string, options WorkspaceOptions, image string) (Workspace, error) {
	if image != "" && options.Pool == "" && options.Image == "" && options.From == "" {
		withImage := options
		withImage.Image = image
		if w, err := s.Create(ctx, name, withImage); !errors.Is(err, pool.ErrExists) {
			return w, err
		}
	}
	return s.Create(ctx, name, options)
}
