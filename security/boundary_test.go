package security

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/warmpool/warmpool/internal/capability"
)

func hardened() Boundary {
	return Boundary{
		Isolated: true, UID: 1000, GID: 1000, Capabilities: []string{"CHOWN"},
		NoNewPrivileges: true, Seccomp: true, ReadOnlyRoot: true, Memory: 500_000_000, CPUs: 0.333, Pids: 256, CanKill: true,
	}
}

func gapNames(gaps []Gap) string {
	var names []string
	for _, gap := range gaps {
		names = append(names, gap.Name)
	}
	return strings.Join(names, " ")
}

func TestOnlyWeakerConfinementIsAGap(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*Boundary)
		gaps   string
	}{
		"another capability":  {func(b *Boundary) { b.Capabilities = []string{"SYS_ADMIN"} }, "capabilities"},
		"new privileges":      {func(b *Boundary) { b.NoNewPrivileges = false }, "no-new-privileges"},
		"no seccomp":          {func(b *Boundary) { b.Seccomp = false }, "seccomp"},
		"root":                {func(b *Boundary) { b.UID = 0 }, "user"},
		"root's group":        {func(b *Boundary) { b.GID = 0 }, "user"},
		"no limits":           {func(b *Boundary) { b.Memory, b.CPUs, b.Pids = 0, 0, 0 }, "memory cpus pids"},
		"looser limits":       {func(b *Boundary) { b.Memory, b.CPUs, b.Pids = 501_000_000, 0.35, 257 }, "memory cpus pids"},
		"swap":                {func(b *Boundary) { b.Swap = true }, "swap"},
		"writable root":       {func(b *Boundary) { b.ReadOnlyRoot = false }, "read-only-root"},
		"network":             {func(b *Boundary) { b.Network = true }, "network"},
		"signals denied":      {func(b *Boundary) { b.CanKill = false }, "kill"},
		"a foreign mount":     {func(b *Boundary) { b.ForeignMounts = []string{"/data"} }, "mounts"},
		"tighter":             {func(b *Boundary) { b.Capabilities, b.Memory, b.CPUs, b.Pids = nil, 1<<20, 0.1, 9 }, ""},
		"rounded up":          {func(b *Boundary) { b.Memory, b.CPUs = 500_039_680, 0.34 }, ""},
		"spelled differently": {func(b *Boundary) { b.Capabilities = []string{"cap_chown"} }, ""},
	} {
		got := hardened()
		tt.change(&got)
		if names := gapNames(got.Gaps(hardened())); names != tt.gaps {
			t.Errorf("%s: got gaps %q; want %q", name, names, tt.gaps)
		}
	}
}

func TestWhatWasNotAskedForIsNoGap(t *testing.T) {
	got := hardened()
	got.Swap = true
	if gaps := got.Gaps(Boundary{Capabilities: got.Capabilities, Network: true}); gaps != nil {
		t.Errorf("got %v", gaps)
	}
}

func TestVerifyReportsEachGapThatIsNotWaived(t *testing.T) {
	bare := Boundary{Capabilities: capability.Names(1<<41 - 1), Network: true, Swap: true, ForeignMounts: []string{"/data"}}
	all := strings.Fields("capabilities no-new-privileges seccomp user memory swap cpus pids read-only-root network kill mounts")
	rapid.Check(t, func(t *rapid.T) {
		waived := rapid.Permutation(all).Draw(t, "order")[:rapid.IntRange(0, len(all)-1).Draw(t, "count")]
		want := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(waived, name) })
		err, ok := errors.AsType[*BoundaryError](bare.Verify(hardened(), waived))
		if !ok || gapNames(err.Gaps) != strings.Join(want, " ") {
			t.Fatalf("got %v; want gaps %q", err, want)
		}
		for _, gap := range err.Gaps {
			if gap.Want == gap.Got || gap.Remedy == "" || !strings.Contains(err.Error(), gap.Remedy+". To run anyway, pass --allow-missing "+gap.Name) {
				t.Fatalf("%+v is not explained in %q", gap, err)
			}
		}
	})
	if err := bare.Verify(hardened(), all); err != nil || !slices.Equal(GapNames(), all) {
		t.Errorf("with %v waived: %v", GapNames(), err)
	}
}

func TestJSONKeysAreStable(t *testing.T) {
	got, err := json.Marshal([]any{Boundary{Capabilities: capability.Names(0)}, Gap{}})
	const want = `[{"isolated":false,"uid":0,"gid":0,"capabilities":[],"no_new_privileges":false,"seccomp":false,"read_only_root":false,` +
		`"network":false,"memory":0,"swap":false,"cpus":0,"pids":0,"can_kill":false},{"name":"","want":"","got":"","remedy":""}]`
	if string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
