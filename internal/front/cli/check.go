package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
)

func (a *app) checkCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Verify the saved files of all workspaces and snapshots",
		Long: `Read every save, and name each workspace or snapshot that is damaged. It exits with 1 if one is.
It changes nothing, and needs no server and no engine.`,
		Example:           "  warmpool check\n  warmpool check --state-dir /backup/warmpool",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withSaves(cmd, func(saves api.Saves) error {
				report, err := saves.Check(cmd.Context())
				switch {
				case err != nil:
				case asJSON:
					err = a.printJSON(report)
				default:
					_, err = io.WriteString(pipeWriter{a.stdout}, describeCheck(report))
				}
				if err == nil && len(report.Damaged) > 0 {
					return exitError(exitIncomplete)
				}
				return err
			})
		},
	}
	addStateDirFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func describeCheck(report api.CheckReport) string {
	var text strings.Builder
	for _, damage := range report.Damaged {
		fmt.Fprintf(&text, "%s %s: %s\n", either(damage.Snapshot, "snapshot", "workspace"), escape(damage.Name, ""), escape(damage.Error, ""))
	}
	fmt.Fprintf(&text, "checked %s and %s: %s\n", plural(report.Workspaces, "workspace"), plural(report.Snapshots, "snapshot"),
		either(len(report.Damaged) == 0, "no damage", fmt.Sprint(len(report.Damaged), " damaged")))
	return text.String()
}
