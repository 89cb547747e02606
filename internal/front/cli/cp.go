package cli

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/demux"
	"github.com/warmpool/warmpool/internal/sandbox/archive"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/wholefile"
)

func (a *app) cpCommand() *cobra.Command {
	cmd := a.serverCommand("cp SRC DST", "Copy a file or a folder to or from a workspace", func(ctx context.Context, s api.Workspaces, args []string) error {
		from, src := splitLocation(args[0])
		to, dst := splitLocation(args[1])
		switch {
		case (from == "") == (to == "") || src == "" || dst == "":
			return errors.New("want one local path, and one written NAME:PATH")
		case args[0] == "-" || args[1] == "-":
			return errors.New("cp does not stream: use `warmpool exec -i` with cat or tar, or write ./- for a file of that name")
		case to != "":
			return upload(ctx, s.Sandbox(to), src, dst)
		}
		return download(ctx, s.Sandbox(from), src, dst)
	})
	cmd.Long = "Copy a file or a folder to or from a workspace. One side is written NAME:PATH.\nWhere the copy lands follows `docker cp`."
	cmd.Example = "  warmpool cp main.py demo:\n  warmpool cp src/. demo:app\n  warmpool cp demo:out/report.html ."
	cmd.ValidArgsFunction = nil
	return cmd
}

// splitLocation returns an empty name for a local path.
func splitLocation(text string) (name, path string) {
	name, path, found := strings.Cut(text, ":")
	if !found || name == "" || strings.ContainsAny(name, `/\`) || filepath.VolumeName(text) != "" {
		return "", text
	}
	return name, cmp.Or(path, ".")
}

// kind is what a path leads to.
type kind string

const (
	kindMissing kind = ""
	kindFile    kind = "file"
	kindFolder  kind = "dir"
	kindOther   kind = "other"
)

func kindOf(info fs.FileInfo) kind {
	switch {
	case info == nil:
		return kindMissing
	case info.IsDir():
		return kindFolder
	case info.Mode().IsRegular():
		return kindFile
	}
	return kindOther
}

// landing returns the name that the copy has inside dst, or "" if dst is the
// copy. Both paths are written with slashes.
func landing(src string, srcKind kind, dst string, dstKind kind) (string, error) {
	name := path.Base(src)
	switch {
	case srcKind != kindFile && srcKind != kindFolder:
		return "", fmt.Errorf("%s is neither a file nor a folder", src)
	case dstKind == kindFolder && (name == "." || name == ".." || name == "/"):
		return "", nil
	case dstKind == kindFolder:
		return name, nil
	case dstKind == kindOther || (dstKind == kindFile && srcKind == kindFolder):
		return "", fmt.Errorf("%s cannot replace %s, which is another kind of file", src, dst)
	case srcKind == kindFile && (strings.HasSuffix(dst, "/") || path.Base(dst) == "."):
		return "", fmt.Errorf("there is no folder %s: make it, or give the copy's whole name", dst)
	}
	return "", nil
}

func upload(ctx context.Context, s api.Sandbox, src, dst string) error {
	source, err := os.Stat(src)
	if err != nil {
		return err
	}
	target, err := api.OpStat.Call(ctx, s, dst)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	inside, err := landing(filepath.ToSlash(src), kindOf(source), dst, kind(target.Type))
	if err != nil {
		return err
	}
	if inside != "" {
		dst += "/" + api.EscapeName(inside) // not cleaned: "link/.." is not "."
	}
	if source.IsDir() {
		return archive.Send(src, func(r io.Reader) error { return api.OpWriteTar.Call(ctx, s, api.WriteTarArgs{Path: dst, From: r}) })
	}
	// An archive keeps the file's time, and takes its name only once it is whole.
	dir, base := path.Split(dst)
	return archive.Pipe(
		func(w io.Writer) error { return packFile(w, src, api.UnescapeName(base), source) },
		func(r io.Reader) error {
			return api.OpWriteTar.Call(ctx, s, api.WriteTarArgs{Path: cmp.Or(dir, "."), From: r})
		},
	)
}

func packFile(w io.Writer, src, name string, info fs.FileInfo) error {
	f, err := os.Open(src)
	if err != nil {
		return err
	}
	defer f.Close()
	tw := tar.NewWriter(w)
	header := &tar.Header{Name: name, Size: info.Size(), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	if err := tw.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(tw, f, info.Size()); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was copied", src)
	} else if err != nil {
		return err
	}
	if n, _ := f.Read(make([]byte, 1)); n > 0 {
		return fmt.Errorf("%s holds more than its size says: copy it to a plain file first", src)
	}
	return tw.Close()
}

func download(ctx context.Context, s api.Sandbox, src, dst string) error {
	source, err := api.OpStat.Call(ctx, s, src)
	if err != nil {
		return err
	}
	target, err := os.Stat(dst)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	inside, err := landing(src, kind(source.Type), filepath.ToSlash(dst), kindOf(target))
	if err != nil {
		return err
	}
	if inside != "" {
		dst += string(filepath.Separator) + api.UnescapeName(inside)
		// An earlier download may have put it there.
		if info, err := os.Lstat(dst); err == nil && info.Mode().Type() == fs.ModeSymlink && kind(source.Type) == kindFolder {
			return fmt.Errorf("%s is a link, which a download does not follow", dst)
		}
	}
	if kind(source.Type) == kindFolder {
		return archive.Receive(dst, func(w io.Writer) error { return api.OpReadTar.Call(ctx, s, api.ReadArgs{Path: src, To: w}) })
	}
	return saveFile(dst, source, func(w io.Writer) error {
		counted := demux.NewCapture(1, demux.Head)
		err := api.OpReadFile.Call(ctx, s, api.ReadFileArgs{Path: src, To: io.MultiWriter(w, counted)})
		size := int64(len(counted.Bytes())) + counted.Dropped()
		if err != nil || size >= source.Size {
			return err
		}
		// A file that has not changed only overstates its size, as those in /sys do.
		after, err := api.OpStat.Call(ctx, s, src)
		if err == nil && (after.Size != source.Size || !after.ModTime.Equal(source.ModTime)) {
			err = fmt.Errorf("%s shrank while it was copied: %d of %d bytes came", src, size, source.Size)
		}
		return err
	})
}

// saveFile gives the file its name only once it is whole.
func saveFile(name string, info api.FileInfo, write func(io.Writer) error) error {
	mode, err := strconv.ParseUint(info.Mode, 8, 9)
	if err != nil {
		return fmt.Errorf("the file's mode: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	staged := filepath.Join(filepath.Dir(name), archive.TempName()) // until it has its mode and its time
	defer os.Remove(staged)
	if err := wholefile.Write(staged, write); err != nil {
		return err
	}
	if err := cmp.Or(os.Chmod(staged, fs.FileMode(mode)), os.Chtimes(staged, info.ModTime, info.ModTime)); err != nil {
		return err
	}
	return os.Rename(staged, name)
}
