package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Report is as pool.CheckReport.
type Report struct {
	Workspaces, Snapshots int
	Damaged               []Damage
}

// Damage is as pool.Damage.
type Damage struct {
	Name     string
	Snapshot bool
	Err      error
}

// Check reads every record, and every layer once however many entries share it.
// It may overlap any other call.
func (s *Store) Check(ctx context.Context) (report Report, err error) {
	sound := map[string][]fs.FileInfo{} // by checksum
	for _, kind := range []Kind{Workspaces, Snapshots} {
		entries, err := s.entries(kind)
		if err != nil {
			return Report{}, s.failed(err)
		}
		var damaged []Damage
		for _, e := range entries {
			name, err := e.check(ctx, kind, sound)
			switch {
			case ctx.Err() != nil:
				return Report{}, ctx.Err()
			case err != nil && !fileExists(e.dir): // it has just been removed
				continue
			case err != nil:
				damaged = append(damaged, Damage{name, kind == Snapshots, s.withCause(err)})
			}
			if kind == Snapshots {
				report.Snapshots++
			} else {
				report.Workspaces++
			}
		}
		slices.SortFunc(damaged, func(a, b Damage) int { return cmp.Compare(a.Name, b.Name) })
		report.Damaged = append(report.Damaged, damaged...)
	}
	return report, nil
}

func (e Entry) check(ctx context.Context, kind Kind, sound map[string][]fs.FileInfo) (name string, err error) {
	record, err := readRecord(e.dir)
	if err == nil && e.store.Entry(kind, record.Name) != e {
		err = fmt.Errorf("%s holds the record of %q", e.dir, record.Name)
	}
	if err != nil {
		return filepath.Base(e.dir), e.store.failed(err)
	}
	files, err := e.Open()
	if err != nil {
		return record.Name, err
	}
	defer files.Close()
	for i, l := range files.Layers {
		info, err := files.open[i].Stat()
		if err != nil {
			return record.Name, e.store.failed(err)
		}
		if info.Size() == l.Bytes && slices.ContainsFunc(sound[l.SHA256], func(seen fs.FileInfo) bool {
			return os.SameFile(seen, info) && seen.ModTime().Equal(info.ModTime())
		}) {
			continue
		}
		if _, err := files.verify(ctx, i, Thorough); err != nil {
			return record.Name, err
		}
		sound[l.SHA256] = append(sound[l.SHA256], info)
	}
	return record.Name, nil
}

// withCause adds what the log would say, with paths that start within the folder.
func (s *Store) withCause(err error) error {
	r, ok := errors.AsType[*reported](err)
	if !ok {
		return err
	}
	return fmt.Errorf("%w: %s", r.class, strings.ReplaceAll(r.cause.Error(), filepath.Clean(s.dir)+string(filepath.Separator), ""))
}
