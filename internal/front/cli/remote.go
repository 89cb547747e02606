package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
)

// connect returns a client of the server at WARMPOOL_HOST, or else at the default socket.
func (a *app) connect() (*client.Client, error) {
	host := a.getenv("WARMPOOL_HOST")
	if host == "" {
		var err error
		if host, err = config.DefaultSocket(a.getenv); err != nil {
			return nil, err
		}
	}
	c, err := client.New(host, a.getenv("WARMPOOL_TOKEN"))
	if err != nil {
		return nil, fmt.Errorf("WARMPOOL_HOST: %w", err)
	}
	return c, nil
}

// sayIfHostIsIgnored is for a command that never uses a server.
func (a *app) sayIfHostIsIgnored(command string) {
	if a.getenv("WARMPOOL_HOST") != "" {
		a.say("%s looks at the local engine, not at the server in WARMPOOL_HOST: for that one's engine, run it where the server runs", command)
	}
}

// remote is a server, with what the flags say about each job.
type remote struct {
	*client.Client
	pool, image string
	env         map[string]string
}

// chosenServer returns nil if the command is to make its own containers.
func (a *app) chosenServer(cmd *cobra.Command, s *config.Pool) (*remote, error) {
	if a.getenv("WARMPOOL_HOST") == "" {
		if s.ServerPool != "" {
			return nil, errors.New("--pool names a pool of a server: set WARMPOOL_HOST")
		}
		return nil, nil
	}
	return a.server(cmd, s)
}

// server refuses the flags that a server cannot honour.
func (a *app) server(cmd *cobra.Command, s *config.Pool) (*remote, error) {
	image, err := a.imageUnless(s.ServerPool, s.Spec.Image)
	if err := cmp.Or(config.RefuseOperatorFlags(cmd.Flags()), err); err != nil {
		return nil, err
	}
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	return &remote{Client: c, pool: s.ServerPool, image: image, env: s.Spec.Env}, nil
}

// imageUnless returns the image to ask a server for, which is none if a pool is named.
func (a *app) imageUnless(pool, image string) (string, error) {
	switch {
	case pool == "":
		return cmp.Or(image, a.getenv("WARMPOOL_IMAGE")), nil
	case image != "":
		return "", errPoolAndImage
	}
	return "", nil
}

var errPoolAndImage = errors.New("give --pool or --image, not both")

// Run implements [api.Service].
func (r *remote) Run(ctx context.Context, job api.Job, streams api.Streams) (api.Result, error) {
	if job.Pool == "" && job.Image == "" {
		job.Pool, job.Image = r.pool, r.image
	}
	job.Command = job.Inherit(api.Command{Options: api.Options{Env: r.env}})
	return r.Client.Run(ctx, job, streams)
}

// Settings describes the pool that Run would use, with our variables over its own.
func (r *remote) Settings(ctx context.Context, of api.LeaseOptions) (api.PoolSettings, error) {
	settings, err := r.Client.Settings(ctx, cmp.Or(of, api.LeaseOptions{Pool: r.pool, Image: r.image}))
	return settings.WithEnv(r.env), err
}
