package paths

import "testing"

func TestAPathIsInAFolderOnlyByWholeNames(t *testing.T) {
	for _, c := range []struct {
		name, dir     string
		under, within bool
	}{
		{"/app/src/main.go", "/app", true, true},
		{"workdir/a", "workdir", true, true},
		{"/app", "/app", false, true},
		{"/apple", "/app", false, false},
		{"/app", "/app/src", false, false},
		{"/app", "/", false, true},
		{"/", "/", false, true},
	} {
		if under, within := Under(c.name, c.dir), Within(c.name, c.dir); under != c.under || within != c.within {
			t.Errorf("%s in %s: got under %v and within %v, want %v and %v", c.name, c.dir, under, within, c.under, c.within)
		}
	}
}
