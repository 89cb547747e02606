package container

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/security"
)

func TestFullScratchSpaceLeavesTheGuestItsMemory(t *testing.T) {
	for _, s := range []Spec{
		{Memory: minMemory}, {Memory: DefaultMemory}, {Memory: 64 << 30},
		{Memory: DefaultMemory, WorkdirSize: 400 << 20}, {Memory: DefaultMemory, TmpSize: 1, Storage: StorageDisk},
		{Memory: DefaultMemory, WorkdirSize: 1 << 40, Storage: StorageDisk},
	} {
		scratch, err := planScratch(s, DefaultWorkdir, homeDir)
		if err != nil {
			t.Fatal(err)
		}
		var used int64
		for _, area := range scratch {
			if used += area.Size + area.Files<<10; !area.Disk && (area.Size <= 0 || area.Files <= 0) {
				t.Errorf("%+v: %s has no limit", s, area.Path)
			}
		}
		const smallestAreas = 4 * 32 << 10
		if used > s.Memory-guestReserve+smallestAreas {
			t.Errorf("%+v: scratch space can take %d bytes", s, used)
		}
	}
}

func TestScratchSpaceLargerThanMemoryIsRefused(t *testing.T) {
	_, err := planScratch(Spec{Memory: DefaultMemory, WorkdirSize: 1 << 30}, DefaultWorkdir, homeDir)
	if err == nil || !strings.Contains(err.Error(), "--storage disk") {
		t.Errorf("got %v", err)
	}
}

func TestABadSpecNamesItsCause(t *testing.T) {
	dir := t.TempDir()
	for want, s := range map[string]Spec{
		"pull":           {Pull: "sometimes"},
		"network":        {Network: "host"},
		"at least 32MiB": {Memory: 1 << 20},
		"cpus":           {CPUs: 0.001},
		"absolute path":  {Workdir: "here"},
		"would hide":     {Workdir: "/"},
		"user":           {User: "a:b:c"},
		"label":          {Labels: map[string]string{"warmpool.owner": "me"}},
		"given twice":    {Mounts: []Mount{{Source: dir, Target: "/a"}, {Source: dir, Target: "/a/"}}},
		"could replace":  {Mounts: []Mount{{Source: filepath.Dir(dir), Target: "/a", Writable: true}, {Source: dir, Target: "/b"}}},
		"/.warmpool":     {Mounts: []Mount{{Source: dir, Target: "/.warmpool/guest"}}},
	} {
		if _, err := s.normalized(security.Policy{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
