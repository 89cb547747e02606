package container

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/paths"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

const (
	// guestReserve is the memory that is left when one folder is full.
	guestReserve = 24 << 20
	// A file in memory costs 1 KiB that no size limit counts. One file for each
	// 8 KiB keeps that within an eighth of the size.
	bytesPerFile = 8 << 10
	minScratch   = 256 << 10
	dockerShm    = 64 << 20
)

// area is a folder that jobs can write in.
type area struct {
	path   string
	mode   uint32
	disk   bool
	size   int64 // as in Spec
	weight int64 // its share of the memory that no explicit size has claimed
}

// planAreas leaves out what a mount of the user's replaces, and what stays the image's.
func planAreas(s Spec, l layout) ([]area, error) {
	disk, workdirSize := s.Storage == StorageDisk, s.WorkdirSize
	if disk {
		workdirSize = 0 // a volume has no size: see diskLimit
	}
	work, home := area{l.workdir, 0o755, disk, workdirSize, 8}, area{l.Home, 0o755, disk, 0, 3}
	// Where one lies in the other's files, they are one folder.
	if paths.Within(work.path, home.path) && l.folders[home.path].HasFiles && !l.inPlace(s, home.path) {
		work.path = home.path
	} else if paths.Within(home.path, work.path) && l.folders[work.path].HasFiles {
		home.path = work.path
	}
	if work.path == "/tmp" {
		work.mode = 0o1777
	}
	var areas []area
	for _, a := range []area{work, {"/tmp", 0o1777, false, s.TmpSize, 4}, home, {"/dev/shm", 0o1777, false, s.ShmSize, 1}} {
		taken := slices.ContainsFunc(areas, func(other area) bool { return other.path == a.path })
		if !taken && !s.mounted(a.path) && !l.inPlace(s, a.path) {
			areas = append(areas, a)
		}
	}

	for _, dir := range l.inner {
		areas = append(areas, area{path: dir, mode: 0o755, disk: true})
	}
	for _, dir := range s.Scratch {
		dir = path.Clean(dir)
		if err := checkTarget("scratch folder", dir); err != nil {
			return nil, err
		}
		overlaps := func(other string) bool { return paths.Within(dir, other) || paths.Within(other, dir) }
		if overlaps(l.workdir) || s.mounted(dir) || slices.ContainsFunc(areas, func(a area) bool { return overlaps(a.path) }) {
			return nil, fmt.Errorf("scratch folder %q overlaps the workdir, HOME, /tmp, a mount or another scratch folder", dir)
		}
		areas = append(areas, area{dir, 0o1777, false, 0, 4})
	}
	return areas, nil
}

// planScratch gives the areas their sizes. Any one can be full and leave the guest
// its memory. All of them together cannot, since few jobs fill more than one.
func planScratch(s Spec, l layout) ([]driver.Scratch, error) {
	areas, err := planAreas(s, l)
	if err != nil {
		return nil, err
	}
	budget := (s.Memory - guestReserve) * 8 / 9
	left, weights := budget, int64(0)
	for _, a := range areas {
		if a.size > 0 && a.path != "/dev/shm" { // under Docker, that one may be above the memory
			left -= a.size
		} else if a.size == 0 && !a.disk {
			weights += a.weight
		}
	}
	if s.Memory > 0 && left < weights*minScratch {
		return nil, fmt.Errorf("scratch space of %s does not fit in %s of memory, which has room for %s: raise --memory, or use --storage disk",
			size(budget-left), size(s.Memory), size(budget-weights*minScratch))
	}

	var scratch []driver.Scratch
	for _, a := range areas {
		next := driver.Scratch{Path: a.path, Mode: a.mode, Disk: a.disk, InImage: l.folders[a.path].Exists}
		least := budget / 2
		if a.path == "/dev/shm" {
			least = min(s.Memory/8, dockerShm)
		}
		if a.size > 0 {
			next.Size = a.size
		} else if a.size == 0 && !a.disk && s.Memory > 0 {
			next.Size = max(left/weights*a.weight, least)
		}
		if next.Size > 0 {
			next.Files = max(next.Size/bytesPerFile, 32)
		}
		scratch = append(scratch, next)
	}
	return scratch, nil
}

// planSeeds fills in the scratch folders in which the image has files. mounts are
// all the paths at which something is mounted.
//
// Such a folder stays in memory only if it is tiny, since each reset must read it there.
func planSeeds(scratch []driver.Scratch, l layout, mounts []string) (seeds []wire.Seed) {
	const smallestEntry = 512
	for i := range scratch {
		area, folder := &scratch[i], l.folders[scratch[i].Path]
		if !folder.HasFiles {
			continue
		}
		seed := wire.Seed{Dir: area.Path, Archive: folder.Archive}
		if folder.Archive == nil {
			seed.Path = fmt.Sprintf("%s/%d.tar", wire.SeedDir, i)
		}
		for _, dir := range []string{l.workdir, l.Home} {
			if rest, ok := strings.CutPrefix(dir, area.Path+"/"); ok && !slices.ContainsFunc(mounts, func(m string) bool { return m != area.Path && paths.Within(dir, m) }) {
				seed.Folders = append(seed.Folders, rest)
			}
		}
		for _, target := range mounts {
			for dir := path.Dir(target); paths.Under(dir, area.Path); dir = path.Dir(dir) {
				area.Parents = append(area.Parents, dir[len(area.Path)+1:])
			}
		}
		slices.Sort(area.Parents)
		area.Seed, area.Parents = seed.Path, slices.Compact(area.Parents)
		crowded := area.Files > 0 && int64(len(folder.Archive))/smallestEntry > area.Files
		if area.Disk = area.Disk || folder.Archive == nil || crowded || area.Parents != nil; area.Disk {
			area.Size, area.Files = 0, 0
		}
		seeds = append(seeds, seed)
	}
	return seeds
}

// diskLimit is how much the guest lets the workdir and HOME grow, or 0.
func (s Spec) diskLimit(scratch []driver.Scratch, workdir string) (limit int64) {
	if s.Storage == StorageDisk {
		limit = cmp.Or(s.WorkdirSize, DefaultDiskSize)
	}
	for _, area := range scratch {
		if area.Disk && paths.Within(workdir, area.Path) {
			limit = cmp.Or(s.WorkdirSize, DefaultDiskSize)
		} else if area.Disk {
			limit = cmp.Or(limit, DefaultDiskSize)
		}
	}
	return max(limit, 0)
}

// mounted reports whether dir lies in one of the user's mounts.
func (s Spec) mounted(dir string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool { return paths.Within(dir, m.Target) })
}
