package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/warmpool/warmpool/container"
)

func TestWrittenPythonSourceIsWhatRuns(t *testing.T) {
	t.Parallel()
	for name, env := range map[string]map[string]string{"beside it": nil, "under a prefix": {"PYTHONPYCACHEPREFIX": "/tmp/cache"}} {
		t.Run(name, func(t *testing.T) {
			lease, ctx, host := newLease(t, container.Spec{Env: env}), t.Context(), t.TempDir()
			// The bytecode is made to match whichever second the write falls in.
			const compile = `python3 -c 'import py_compile as c; c.compile("lib/m.py", invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)'`
			sh(t, lease, "mkdir lib; echo 'v = 0' | tee lib/m.py > lib/other.py; ln -s lib/m.py link; python3 -c 'import lib.other'")
			for i, write := range []func(source []byte) error{
				func(source []byte) error { return lease.WriteFile(ctx, "lib/m.py", source, 0) },
				func(source []byte) error { return lease.WriteFile(ctx, "link", source, 0) },
				func(source []byte) error {
					return errors.Join(os.WriteFile(filepath.Join(host, "m.py"), source, 0o644), lease.CopyIn(ctx, "lib", host))
				},
			} {
				sh(t, lease, compile)
				check(t, write(fmt.Appendf(nil, "v = %d\n", i+1)))
				wantPrinted(t, lease, "python3 -c 'import lib.m, os, time; print(lib.m.v, os.stat(lib.m.__file__).st_mtime <= time.time())'", fmt.Sprint(i+1, " True"))
			}
			wantPrinted(t, lease, "find . /tmp -name 'other.*.pyc' | wc -l", "1")
		})
	}
	t.Run("bytecode that is copied with it stays", func(t *testing.T) {
		lease, host := newLease(t, container.Spec{}), t.TempDir()
		shOnHost(t, host, "mkdir __pycache__; touch A.py z.py __pycache__/A.x.pyc __pycache__/z.x.pyc")
		check(t, lease.CopyIn(t.Context(), ".", host))
		wantPrinted(t, lease, "ls __pycache__", "A.x.pyc\nz.x.pyc")
	})
}
