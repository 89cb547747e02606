// Package build makes images once for each set of inputs.
//
// The engine is the cache: an image's tag is a hash of what it was made from.
package build

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

// logTail is how much of a failed build's output its error has.
const logTail = 2 << 10

// Tag returns the name of the image that is made from these inputs, which are strings, or lists or maps of them.
func Tag(inputs ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", inputs))
	return fmt.Sprintf("%s:%x", driver.BuiltRepository, sum[:16])
}

// Once calls build unless the engine has tag. output may be nil.
func Once(ctx context.Context, engine driver.Builder, tag string, output io.Writer, build func(log io.Writer) error) error {
	return inTurn(ctx, tag, output, func() error {
		if found, err := engine.FindImage(ctx, tag); found.ID != "" || err != nil {
			return err
		}
		return logged(ctx, output, build)
	})
}

// inTurn keeps this user's pools and processes from building the same thing at once. With
// no cache folder, they do: that costs time, and nothing else.
func inTurn(ctx context.Context, tag string, output io.Writer, work func() error) error {
	dir, err := os.UserCacheDir()
	if dir = filepath.Join(dir, "warmpool", "builds"); err != nil || os.MkdirAll(dir, 0o700) != nil {
		return work()
	}
	lock := flock.New(filepath.Join(dir, strings.TrimPrefix(tag, driver.BuiltRepository+":")+".lock"))
	defer lock.Close()
	const retry = 50 * time.Millisecond
	brief, cancel := context.WithTimeout(ctx, 20*retry)
	defer cancel()
	if locked, _ := lock.TryLockContext(brief, retry); !locked && brief.Err() != nil {
		if output != nil {
			fmt.Fprintln(output, "waiting for another build of the same image")
		}
		if _, err := lock.TryLockContext(ctx, retry); err != nil {
			return err
		}
	}
	return work()
}

// logged adds the end of the output to an error.
func logged(ctx context.Context, output io.Writer, build func(log io.Writer) error) error {
	tail := demux.NewCapture(logTail, demux.Tail)
	log := io.Writer(tail)
	if output != nil {
		log = io.MultiWriter(tail, output)
	}
	err := build(log)
	if err == nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if end := bytes.TrimSpace(tail.Bytes()); len(end) > 0 {
		return fmt.Errorf("%w; its output ended with:\n%s", err, end)
	}
	return err
}
