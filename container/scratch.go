package container

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/warmpool/warmpool/internal/sandbox/driver"
)

const (
	homeDir = "/home/warmpool"

	// guestReserve is the memory that is left when all scratch space is full.
	guestReserve = 24 << 20
	// A file in memory costs 1 KiB that no size limit counts. One file for each
	// 8 KiB keeps that within an eighth of the size.
	bytesPerFile = 8 << 10
	minScratch   = 256 << 10
)

// area is a folder that jobs can write in.
type area struct {
	path   string
	mode   uint32
	disk   bool
	size   int64 // as in Spec
	weight int64 // its share of the memory that no explicit size has claimed
}

// planScratch lays out the scratch space. It leaves out the workdir or HOME
// when given "", and whatever a mount of the user's replaces.
func planScratch(s Spec, workdir, home string) ([]driver.Scratch, error) {
	disk, workdirSize := s.Storage == StorageDisk, s.WorkdirSize
	if disk {
		workdirSize = 0 // a volume has no size: see diskLimit
	}
	var areas []area
	for _, a := range []area{
		{workdir, 0o755, disk, workdirSize, 8},
		{"/tmp", 0o1777, false, s.TmpSize, 4},
		{home, 0o755, disk, 0, 3},
		{"/dev/shm", 0o1777, false, 0, 1},
	} {
		taken := slices.ContainsFunc(areas, func(other area) bool { return other.path == a.path })
		if a.path != "" && !taken && !s.mounted(a.path) {
			areas = append(areas, a)
		}
	}

	for _, dir := range s.Scratch {
		dir = path.Clean(dir)
		if err := checkTarget("scratch folder", dir); err != nil {
			return nil, err
		}
		overlaps := func(other string) bool { return within(dir, other) || within(other, dir) }
		if overlaps(s.Workdir) || s.mounted(dir) || slices.ContainsFunc(areas, func(a area) bool { return overlaps(a.path) }) {
			return nil, fmt.Errorf("scratch folder %q overlaps the workdir, HOME, /tmp, a mount or another scratch folder", dir)
		}
		areas = append(areas, area{dir, 0o1777, false, 0, 4})
	}

	budget := (s.Memory - guestReserve) * 8 / 9
	left, weights := budget, int64(0)
	for _, a := range areas {
		if a.size > 0 {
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
		next := driver.Scratch{Path: a.path, Mode: a.mode, Disk: a.disk}
		if a.size > 0 {
			next.Size = a.size
		} else if a.size == 0 && !a.disk && s.Memory > 0 {
			next.Size = left / weights * a.weight
		}
		if next.Size > 0 {
			next.Files = max(next.Size/bytesPerFile, 32)
		}
		scratch = append(scratch, next)
	}
	return scratch, nil
}

// diskLimit is the bound that the guest keeps the workdir and HOME within, or 0.
func (s Spec) diskLimit() int64 {
	if s.Storage != StorageDisk {
		return 0
	}
	return max(cmp.Or(s.WorkdirSize, DefaultDiskSize), 0)
}

// mounted reports whether dir lies in one of the user's mounts.
func (s Spec) mounted(dir string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool { return within(dir, m.Target) })
}
