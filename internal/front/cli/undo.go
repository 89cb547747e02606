package cli

import (
	"bufio"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
)

func (a *app) diffCommand() *cobra.Command {
	var asJSON bool
	cmd := a.serverCommand("diff NAME SNAPSHOT", "List the files that have changed since a snapshot", func(ctx context.Context, s api.Workspaces, args []string) error {
		changes, err := s.Diff(ctx, args[0], args[1])
		switch {
		case err != nil:
			return err
		case asJSON:
			return a.printJSON(changes)
		}
		w := bufio.NewWriter(pipeWriter{a.stdout})
		for _, change := range changes {
			fmt.Fprintln(w, escape(string(change.Kind), ""), quoteIfOdd(api.UnescapeName(change.Path)))
		}
		return w.Flush()
	})
	cmd.Long = `List what was added (A), modified (M) or deleted (D) since a snapshot, one path a line.
A path starts at the workdir, or with ~/ at HOME. An odd one is in double quotes, with Go's escapes.`
	cmd.ValidArgsFunction = a.completeWorkspaceAndSnapshot
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// quoteIfOdd quotes a path that could pose as two lines, or would be read as another.
func quoteIfOdd(path string) string {
	if quoted := strconv.Quote(path); quoted != `"`+path+`"` || path != strings.TrimSpace(path) {
		return quoted
	}
	return path
}

func (a *app) restoreCommand() *cobra.Command {
	var asJSON, noUndo bool
	cmd := a.serverCommand("restore NAME SNAPSHOT", "Put a snapshot's files back in a workspace", func(ctx context.Context, s api.Workspaces, args []string) error {
		restored, err := s.Restore(ctx, args[0], api.RestoreOptions{Snapshot: args[1], NoUndo: noUndo})
		if err != nil {
			return err
		}
		a.notice(restored.Workspace.Notice)
		if asJSON {
			return a.printJSON(restored)
		} else if noUndo {
			return nil
		}
		a.say("to undo this: warmpool restore %s %s", args[0], restored.Undo.Name)
		_, err = fmt.Fprintln(pipeWriter{a.stdout}, escape(restored.Undo.Name, ""))
		return err
	})
	cmd.Long = `End a workspace's processes, and put a snapshot's files back. It keeps its variables.
The files that it had become a new snapshot, whose name is printed: restore that one to undo this.`
	cmd.ValidArgsFunction = a.completeWorkspaceAndSnapshot
	cmd.Flags().BoolVar(&noUndo, "no-undo", false, "give up the present files for good, as when they are too large or damaged")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
