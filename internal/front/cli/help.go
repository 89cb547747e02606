package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/front/config"
)

const helpWidth = 100

func printUsage(cmd *cobra.Command) error {
	var b strings.Builder
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND"
	}
	fmt.Fprintf(&b, "Usage:\n  %s\n", usage)
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	if cmd.HasAvailableSubCommands() {
		for _, group := range append([]*cobra.Group{{Title: "Commands"}}, cmd.Groups()...) {
			fmt.Fprintf(&b, "\n%s:\n", group.Title)
			for _, sub := range cmd.Commands() {
				if sub.IsAvailableCommand() && sub.GroupID == group.ID {
					fmt.Fprintf(&b, "  %-12s%s\n", sub.Name(), sub.Short)
				}
			}
		}
	}

	var headings []string
	groups := map[string]*pflag.FlagSet{}
	cmd.InheritedFlags() // merges them into Flags
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		heading := config.Group(f)
		if groups[heading] == nil {
			headings = append(headings, heading)
			groups[heading] = pflag.NewFlagSet(heading, pflag.ContinueOnError)
			groups[heading].SortFlags = false
		}
		groups[heading].AddFlag(f)
	})
	for _, heading := range headings {
		fmt.Fprintf(&b, "\n%s flags:\n%s", heading, groups[heading].FlagUsagesWrapped(helpWidth))
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), b.String())
	return err
}

// completeFlags makes the shell offer each flag's choices, and file names only
// where a path belongs.
func completeFlags(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		choices, directive := config.Choices(f), cobra.ShellCompDirectiveNoFileComp
		if config.IsPath(f) {
			directive = cobra.ShellCompDirectiveDefault
		}
		// This fails only for a flag that is missing or already has its function.
		_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(choices, directive))
	})
	for _, sub := range cmd.Commands() {
		completeFlags(sub)
	}
}
