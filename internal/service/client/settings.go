package client

import (
	"context"
	"net/http"

	"github.com/warmpool/warmpool/internal/service/api"
)

// Settings implements [api.Workspaces].
func (c *Client) Settings(ctx context.Context, of api.LeaseOptions) (api.PoolSettings, error) {
	return patiently(ctx, func() (api.PoolSettings, error) {
		return call[api.PoolSettings](ctx, c, http.MethodPost, route{path: "/v1/settings"}, of)
	})
}
