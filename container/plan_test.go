package container

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/security"
)

var plainLayout = layout{account: account{Account: accounts.Account{Home: DefaultHome}}, workdir: DefaultWorkdir}

func TestAFullScratchFolderLeavesTheGuestItsMemory(t *testing.T) {
	for _, s := range []Spec{
		{Memory: minMemory}, {Memory: DefaultMemory}, {Memory: 64 << 30},
		{Memory: DefaultMemory, WorkdirSize: 400 << 20}, {Memory: DefaultMemory, TmpSize: 1, Storage: StorageDisk},
		{Memory: DefaultMemory, WorkdirSize: 1 << 40, Storage: StorageDisk},
	} {
		scratch, err := planScratch(s, plainLayout)
		if err != nil {
			t.Fatal(err)
		}
		for _, area := range scratch {
			if !area.Disk && (area.Size <= 0 || area.Files <= 0 || area.Size+area.Files<<10 > s.Memory-guestReserve) {
				t.Errorf("%+v: %s can take %d bytes in %d files", s, area.Path, area.Size, area.Files)
			}
		}
	}
}

func TestASeededFolderIsInMemoryOnlyIfItIsTiny(t *testing.T) {
	for name, tt := range map[string]struct {
		archive int
		mount   string
		disk    bool
	}{
		"tiny":                        {4 << 10, "/workspace/data", false},
		"too large to come as one":    {0, "/data", true},
		"too many files for its room": {1 << 20, "/data", true},
		"on the way to a mount":       {4 << 10, "/workspace/a/b/data", true},
	} {
		l, folder := plainLayout, driver.Folder{HasFiles: true}
		if tt.archive > 0 {
			folder.Archive = make([]byte, tt.archive)
		}
		l.folders = map[string]driver.Folder{DefaultWorkdir: folder}
		scratch, err := planScratch(Spec{Memory: minMemory}, l)
		if seeds := planSeeds(scratch, l, []string{tt.mount}); err != nil || len(seeds) != 1 || scratch[0].Disk != tt.disk {
			t.Errorf("%s: got %+v, %d seeds and %v", name, scratch[0], len(seeds), err)
		}
	}
}

func TestScratchSpaceLargerThanMemoryIsRefused(t *testing.T) {
	_, err := planScratch(Spec{Memory: DefaultMemory, WorkdirSize: 1 << 30}, plainLayout)
	if err == nil || !strings.Contains(err.Error(), "--storage disk") {
		t.Errorf("got %v", err)
	}
}

func TestABadSpecNamesItsCause(t *testing.T) {
	dir := t.TempDir()
	for want, s := range map[string]Spec{
		"pull":              {Pull: "sometimes"},
		"network":           {Network: "host"},
		"at least 32MiB":    {Memory: 1 << 20},
		"cpus":              {CPUs: 0.001},
		"absolute path":     {Workdir: "here"},
		"would hide":        {Workdir: "/"},
		"user":              {User: "a:b:c"},
		"no colon":          {Home: "/a:b"},
		"not both":          {Image: "a", Dockerfile: "."},
		"need --dockerfile": {BuildTarget: "a"},
		"above the hard":    {Ulimits: []Ulimit{{"nofile", -1, 5}}},
		"hostname":          {Hostname: "a b"},
		"label":             {Labels: map[string]string{"warmpool.owner": "me"}},
		"given twice":       {Mounts: []Mount{{Source: dir, Target: "/a"}, {Source: dir, Target: "/a/"}}},
		"could replace":     {Mounts: []Mount{{Source: filepath.Dir(dir), Target: "/a", Writable: true}, {Source: dir, Target: "/b"}}},
		"/.warmpool":        {Mounts: []Mount{{Source: dir, Target: "/.warmpool/guest"}}},
	} {
		if _, err := s.normalized(security.Policy{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
