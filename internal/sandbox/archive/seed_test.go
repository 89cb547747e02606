//go:build unix

package archive

import (
	"cmp"
	"flag"
	"os"
)

// Property tests repeat exactly unless RAPID_SEED or -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")) }
