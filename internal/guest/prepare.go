//go:build linux

package main

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// runPrepare is [wire.ModePrepare].
func runPrepare(args []string) error {
	uid, uidErr := strconv.Atoi(args[0])
	gid, gidErr := strconv.Atoi(args[1])
	err := cmp.Or(uidErr, gidErr)
	if entry := (accounts.Entry{UID: uid, GID: gid, Name: args[2], Home: args[3]}); entry.Name != "" {
		for _, file := range accounts.Files {
			content, readErr := readAccounts(file)
			err = cmp.Or(err, readErr, os.WriteFile(path.Join(wire.SeedDir, path.Base(file)), entry.AddTo(file, content), 0o644))
		}
	}
	for pair := range slices.Chunk(args[4:], 2) {
		if err == nil {
			err = writeSeed(pair[0], pair[1], uid)
		}
	}
	return err
}

// readAccounts returns nothing for a file that is missing.
func readAccounts(name string) ([]byte, error) {
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, accounts.MaxFile))
}

// writeSeed names the archive only once it is whole. No other user may read it.
func writeSeed(dir, name string, uid int) error {
	f, err := os.CreateTemp(path.Dir(name), "part")
	if err != nil {
		return err
	}
	defer f.Close()
	defer os.Remove(f.Name())
	out := bufio.NewWriterSize(f, 256<<10)
	if err := packSeed(dir, tar.NewWriter(out)); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("read the image's %s: %w: pass a --user who may, or --workdir /workspace", dir, err)
	} else if err != nil {
		return fmt.Errorf("read the image's %s: %w", dir, err)
	}
	if err := cmp.Or(out.Flush(), f.Chown(uid, -1)); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}

// packSeed differs from package archive, which moves users' files, by keeping hard
// links, FIFOs and extended attributes.
func packSeed(dir string, w *tar.Writer) error {
	dir, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return w.Close()
	} else if err != nil {
		return err
	}
	firsts, buf := map[[2]uint64]string{}, make([]byte, 64<<10)
	err = filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		h := &tar.Header{Name: "seed" + name[len(dir):], Mode: int64(stat.Mode & 0o7777), ModTime: info.ModTime(), Format: tar.FormatPAX}
		switch id := [2]uint64{stat.Dev, stat.Ino}; {
		case info.IsDir():
			h.Typeflag, h.PAXRecords = tar.TypeDir, userAttrs(name, buf)
		case info.Mode().IsRegular() && firsts[id] != "":
			h.Typeflag, h.Linkname = tar.TypeLink, firsts[id]
		case info.Mode().IsRegular():
			if h.Typeflag, h.Size, h.PAXRecords = tar.TypeReg, info.Size(), userAttrs(name, buf); stat.Nlink > 1 {
				firsts[id] = h.Name
			}
		case info.Mode()&fs.ModeSymlink != 0:
			h.Typeflag = tar.TypeSymlink
			h.Linkname, err = os.Readlink(name)
		case info.Mode()&fs.ModeNamedPipe != 0:
			h.Typeflag = tar.TypeFifo
		default:
			return nil
		}
		if err := cmp.Or(err, w.WriteHeader(h)); err != nil || h.Size == 0 {
			return err
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.CopyBuffer(w, io.LimitReader(f, h.Size), buf)
		return err
	})
	return cmp.Or(err, w.Close())
}

func userAttrs(name string, buf []byte) map[string]string {
	records := map[string]string{}
	size, _ := unix.Llistxattr(name, buf) // not every file system has them
	for attr := range strings.SplitSeq(string(buf[:max(size, 0)]), "\x00") {
		if !strings.HasPrefix(attr, "user.") {
			continue
		}
		if size, err := unix.Lgetxattr(name, attr, buf); err == nil {
			records["SCHILY.xattr."+attr] = string(buf[:size])
		}
	}
	return records
}
