package archive

import (
	"crypto/rand"
	"strings"
	"sync"
)

// tempPrefix differs in each process, so no file but its own is taken for temporary.
var tempPrefix = sync.OnceValue(func() string { return ".warmpool-" + rand.Text()[:12] })

// TempName returns a new name for a file that is renamed once it is whole.
// No archive that this process packs holds such a file.
func TempName() string { return tempPrefix() + rand.Text()[:12] }

// IsTemp reports whether name, which has no folder, came from [TempName].
func IsTemp(name string) bool { return strings.HasPrefix(name, tempPrefix()) }
