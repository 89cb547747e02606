// Package mcp serves one workspace to a model, as tools of the Model Context
// Protocol. docs/guides/mcp.md describes them.
//
// A tool is a method of [workspace], a struct of arguments, and an entry in addTools.
package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/internal/service/api"
)

// Config says which workspace to serve.
type Config struct {
	// Open returns the service. It runs in the background, so it may be slow.
	// After a failure, the next tool call runs it again. It is never running
	// twice at once, nor once Serve has returned.
	Open func(context.Context) (api.Workspaces, error)
	// Name and Options make the workspace, unless it exists.
	Name    string
	Options api.WorkspaceOptions
	// DefaultImage is as for [api.CreateWithDefault].
	DefaultImage string
	// Temporary tells the model that the caller will remove the workspace.
	Temporary bool
	// AnswerWithin is when a tool returns with what it has so far. Zero means [DefaultAnswerWithin].
	AnswerWithin time.Duration
	// Version is what the client is told.
	Version string
}

const instructions = `These tools work in one sandbox: a Linux container, separate from the user's machine. ` +
	`Your files belong in its working directory, where commands start. Relative paths of the file tools follow run_command's cd. ` +
	`The working directory and HOME keep their contents; /tmp may be emptied. Unless the user has arranged otherwise, ` +
	`there is no network, you are not root, and the rest of the file system is read-only. `

// lifespan tells the model how long its files last.
func (c Config) lifespan() string {
	if c.Temporary {
		return "The sandbox is temporary: it is removed, with all its files, when this session ends, so give the user whatever they need from it before then."
	}
	return fmt.Sprintf("The sandbox lasts under the name %q: a later session finds the files of its working directory and HOME, and earlier ones may have left some.", c.Name)
}

// Serve answers one client until in ends or ctx does. It leaves the workspace
// as it is, for the caller to stop or remove.
func Serve(ctx context.Context, config Config, in io.Reader, out io.Writer) error {
	config.AnswerWithin = cmp.Or(config.AnswerWithin, DefaultAnswerWithin)
	s := newSession(ctx, config)
	defer s.close()
	s.begin() // the model's first call should find the image pulled

	server := sdk.NewServer(&sdk.Implementation{Name: "warmpool", Version: config.Version}, &sdk.ServerOptions{Instructions: instructions + config.lifespan()})
	addTools(server, s)
	err := server.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(in), Writer: nopCloser{out}})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
