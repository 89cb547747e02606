package process

import (
	"context"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// Engine runs commands as plain child processes. The zero value works.
type Engine struct {
	// Dir holds the scratch folders. Empty means [os.TempDir].
	Dir string
}

// Open implements container.Engine.
func (e Engine) Open(context.Context) (driver.Driver, error) { return open(e.Dir) }
