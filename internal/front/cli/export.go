package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/internal/wholefile"
	"github.com/warmpool/warmpool/pool"
)

func (a *app) exportCommand() *cobra.Command {
	var output string
	var snapshot bool
	cmd := a.serverCommand("export NAME", "Write a workspace's files as a tar archive", nil)
	cmd.Long = `Write the files of a workspace or a snapshot as a plain tar archive, below workdir/ and home/.
A server saves the workspace first. Without one it is the last save, and no engine is needed.`
	cmd.Example = `  warmpool export demo -o demo.tar
  warmpool export --snapshot base | tar -t
  warmpool export demo --state-dir /backup/warmpool | zstd > demo.tar.zst`
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("output") && output == "" {
			return errors.New("--output is empty: want the name of a file")
		}
		return a.writeArchive(output, func(to io.Writer) error {
			return a.withSaves(cmd, func(saves api.Saves) error {
				if snapshot {
					return saves.ExportSnapshot(cmd.Context(), args[0], to)
				}
				return a.exportWorkspace(cmd.Context(), saves, args[0], to)
			})
		})
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this `FILE`, which appears only once it is whole (default: stdout)")
	cmd.Flags().BoolVar(&snapshot, "snapshot", false, "export the snapshot of this name instead")
	addStateDirFlag(cmd)
	return cmd
}

// exportWorkspace says so if the archive may lack the newest files.
func (a *app) exportWorkspace(ctx context.Context, saves api.Saves, name string, to io.Writer) error {
	folder, offline := saves.(local.Folder)
	if !offline {
		return saves.Export(ctx, name, to)
	}
	info, err := folder.Workspace(name)
	if err != nil {
		return err
	}
	if err := folder.Export(ctx, name, to); err != nil || info.State == pool.StateStopped {
		return err
	}
	written := "its save of " + info.SavedAt.UTC().Format(time.RFC3339)
	if info.SavedAt.IsZero() {
		written = "empty, since it was never saved"
	}
	if after, err := folder.Workspace(name); err != nil || !after.SavedAt.Equal(info.SavedAt) {
		written += ", or else a save that was made meanwhile"
	}
	a.say("workspace %s was not stopped, so its container may have newer files: the archive is %s. An export through its server saves first", name, written)
	return nil
}

// writeArchive gives write the file of that name, or stdout.
func (a *app) writeArchive(name string, write func(io.Writer) error) error {
	stream := func(to io.Writer) error {
		if isTerminal(to) {
			return errors.New("an archive is not for a terminal: give -o FILE, or redirect the output")
		}
		return write(pipeWriter{to})
	}
	if name == "" || name == "-" {
		return stream(a.stdout)
	}
	switch info, err := os.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder: want the name of a file", name)
	case info.Mode().IsRegular():
		// The file is replaced, and not a link to it, such as /dev/stdout.
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
	default: // a pipe or a device, which must stay one
		f, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(stream(f), f.Close())
	}
	return wholefile.Write(name, write)
}

// importWorkspace makes a workspace from the archive in a file, or on stdin.
func (a *app) importWorkspace(ctx context.Context, s api.Workspaces, name, file string, o api.WorkspaceOptions) (made api.Workspace, err error) {
	source := a.stdin
	switch {
	case file == "":
		return made, errors.New("--import is empty: want a tar archive, or - for stdin")
	case o.From != "":
		return made, errors.New("give --from or --import, not both")
	case file != "-":
		f, err := os.Open(file)
		if err != nil {
			return made, err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return made, fmt.Errorf("%s is a folder: want a tar archive, as from `tar -C FOLDER -c . | warmpool create NAME --import -`", file)
		}
		source = f
	}
	if isTerminal(source) {
		return made, errors.New("an archive cannot come from a terminal: give --import FILE, or redirect the input")
	}
	if o.Image, err = a.imageUnless(o.Pool, o.Image); err != nil {
		return made, err
	}
	// A read of stdin cannot be interrupted, and a cancelled request waits for its body.
	r, w := io.Pipe()
	defer r.Close()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(w, source)
		w.CloseWithError(err)
	}()
	return s.Import(ctx, name, o, r)
}
