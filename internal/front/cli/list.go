package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
)

// table is rows of cells, for people.
type table [][]any

func (a *app) listCommands() []*cobra.Command {
	return []*cobra.Command{
		a.listCommand("ls", "List the workspaces", workspaceTable),
		a.listCommand("status [NAME]", "Describe the server, or a workspace", statusTable),
		a.listCommand("ps NAME", "List a workspace's background processes", processTable),
		a.listCommand("snapshots", "List the snapshots", snapshotTable),
	}
}

// listCommand prints what get returns, as JSON or as a table.
func (a *app) listCommand(use, short string, get func(context.Context, api.Workspaces, []string) (any, table, error)) *cobra.Command {
	var asJSON bool
	cmd := a.serverCommand(use, short, func(ctx context.Context, s api.Workspaces, args []string) error {
		value, rows, err := get(ctx, s, args)
		switch {
		case err != nil:
			return err
		case asJSON:
			return a.printJSON(value)
		}
		w := tabwriter.NewWriter(pipeWriter{a.stdout}, 0, 0, 2, ' ', 0)
		for _, row := range rows {
			cells := make([]string, len(row))
			for i, cell := range row {
				cells[i] = escape(fmt.Sprint(cell), "")
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
		return w.Flush()
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return strings.ToLower(units.HumanDuration(time.Since(t))) + " ago"
}

func size(bytes int64) string { return units.BytesSize(float64(bytes)) }

func workspaceTable(ctx context.Context, s api.Workspaces, _ []string) (any, table, error) {
	list, err := s.List(ctx)
	rows := table{{"NAME", "STATE", "IMAGE", "USED", "SAVED", "SIZE"}}
	for _, w := range list {
		saved := ago(w.SavedAt)
		if w.SaveError != "" {
			saved += ", then FAILED"
		}
		rows = append(rows, []any{w.Name, w.State, w.Image, ago(w.UsedAt), saved, size(w.SavedBytes)})
	}
	return list, rows, err
}

func snapshotTable(ctx context.Context, s api.Workspaces, _ []string) (any, table, error) {
	list, err := s.Snapshots(ctx)
	rows := table{{"NAME", "IMAGE", "CREATED", "SIZE"}}
	for _, snapshot := range list {
		rows = append(rows, []any{snapshot.Name, snapshot.Image, ago(snapshot.CreatedAt), size(snapshot.Bytes)})
	}
	return list, rows, err
}

func processTable(ctx context.Context, s api.Workspaces, args []string) (any, table, error) {
	list, err := api.OpProcesses.Call(ctx, s.Sandbox(args[0]), struct{}{})
	rows := table{{"ID", "STATUS", "EXIT", "ENDED BY", "STARTED", "OUTPUT", "COMMAND"}}
	for _, p := range list.Processes {
		exit := "-"
		if p.ExitCode != nil {
			exit = strconv.Itoa(*p.ExitCode)
		}
		status := string(p.Status) + either(p.Limit != "", " ("+string(p.Limit)+" limit)", "")
		rows = append(rows, []any{p.ID, status, exit, cmp.Or(p.EndedBy, "-"), ago(p.StartedAt), size(p.OutputBytes), fmt.Sprintf("%.80s", strings.Join(p.Cmd, " "))})
	}
	return list.Processes, rows, err
}

func statusTable(ctx context.Context, s api.Workspaces, args []string) (any, table, error) {
	if len(args) == 1 {
		w, err := s.Get(ctx, args[0])
		idle, _ := w.IdleTimeout.MarshalText()
		lifetime, _ := w.MaxLifetime.MarshalText()
		rows := table{
			{"name", w.Name}, {"state", w.State}, {"pool", w.Pool}, {"image", w.Image}, {"container", cmp.Or(w.Container, "-")},
			{"idle timeout", string(idle)}, {"max lifetime", string(lifetime)},
			{"created", ago(w.CreatedAt)}, {"used", ago(w.UsedAt)}, {"saved", ago(w.SavedAt) + ", " + size(w.SavedBytes)},
		}
		if w.Temporary {
			rows = append(rows, []any{"temporary", "it is removed when the server ends"})
		}
		if w.SaveError != "" {
			rows = append(rows, []any{"save failed", w.SaveError})
		}
		return w, rows, err
	}

	status, err := s.Status(ctx)
	containers := strconv.Itoa(status.Containers)
	if status.MaxContainers >= 0 {
		containers += fmt.Sprint(" of ", status.MaxContainers)
	}
	var counts []string
	for _, state := range api.States {
		counts = append(counts, fmt.Sprintf("%d %s", status.Workspaces[string(state)], state))
	}
	rows := table{
		{"engine", status.Engine + either(status.CPUs > 0, ", "+plural(status.CPUs, "CPU"), "")},
		{"containers", containers},
		{"workspaces", strings.Join(counts, ", ")},
		{},
		{"POOL", "IMAGE", "IDLE", "LEASED", "WAITING", "ACQUIRED", "ERROR"},
	}
	for _, p := range status.Pools {
		rows = append(rows, []any{p.Name, p.Image, p.Idle, p.Leased, p.Waiting, p.Acquired, cmp.Or(p.Error, "-")})
	}
	return status, rows, err
}
