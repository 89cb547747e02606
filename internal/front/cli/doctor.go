package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/docker/go-units"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/security"
)

// report is what doctor found. Engine, Image and Boundary are missing if no
// container could be started.
type report struct {
	V        int                `json:"v"`
	OK       bool               `json:"ok"`
	Error    string             `json:"error,omitzero"`
	Engine   *engineReport      `json:"engine,omitzero"`
	Image    *imageReport       `json:"image,omitzero"`
	Boundary *security.Boundary `json:"boundary,omitzero"`
	Gaps     []gapReport        `json:"gaps"`

	RootAccess bool `json:"root_access,omitzero"`
}

type engineReport struct {
	Name     string `json:"name"`
	Version  string `json:"version"`
	Endpoint string `json:"endpoint"`
	CPUs     int    `json:"cpus"`
	Memory   int64  `json:"memory"`
}

type imageReport struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Platform string `json:"platform"`
	Workdir  string `json:"workdir"`
	Home     string `json:"home"`
}

type gapReport struct {
	security.Gap
	Waived bool `json:"waived"`
}

func (a *app) doctorCommand() *cobra.Command {
	var flags config.Pool
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Check the engine, and measure what confines a container",
		Long: `Start a container as run and batch would with the same flags, and print the engine, the
boundary as measured inside the container, and a remedy for each gap in it.

The exit code is 0 if jobs can run, 1 if there is a gap that --allow-missing does not waive,
and 125 if no container could be started.`,
		Example: `  warmpool doctor
  warmpool doctor --image node:22 --memory 2g --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), &flags, asJSON) },
	}
	config.AddGroup(cmd, "Doctor", func(f *pflag.FlagSet) { f.BoolVar(&asJSON, "json", false, "print the report as JSON") })
	flags.AddContainerFlags(cmd)
	return cmd
}

func (a *app) doctor(ctx context.Context, flags *config.Pool, asJSON bool) error {
	a.sayIfHostIsIgnored("doctor")
	r := report{V: api.Version}
	err := a.examine(ctx, flags, &r)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		r.Error = err.Error()
	}
	r.OK = err == nil && !slices.ContainsFunc(r.Gaps, func(g gapReport) bool { return !g.Waived })

	var text []byte
	if asJSON {
		var encodeErr error
		text, encodeErr = json.Marshal(r, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
		text, err = append(text, '\n'), errors.Join(err, encodeErr)
	} else if err == nil {
		text = []byte(r.String())
	}
	_, writeErr := a.stdout.Write(text)
	if err = errors.Join(err, writeErr); err == nil && !r.OK {
		return exitError(exitIncomplete)
	}
	return err
}

func (a *app) examine(ctx context.Context, flags *config.Pool, r *report) error {
	cfg, err := flags.Resolve(a.getenv)
	if err != nil {
		return err
	}
	// No command runs in this container, so every gap can be let through to be looked at.
	waived := cfg.Spec.AllowMissing
	cfg.Spec.AllowMissing = slices.Concat(waived, security.GapNames())
	cfg.MaxSize, cfg.Reuse = 1, pool.ReuseNever
	cfg = a.observed(cfg)
	cfg.Logger = cfg.Logger.Hook(zerolog.HookFunc(func(e *zerolog.Event, level zerolog.Level, _ string) {
		if level == zerolog.WarnLevel { // it would call each gap waived, and the report has them all
			e.Discard()
		}
	}))
	p, err := start(ctx, a, func() (*pool.Pool, error) { return pool.New(ctx, cfg) })
	if err != nil {
		return err
	}
	defer a.closePool(p)

	info := p.Info()
	r.Engine = &engineReport{info.Engine, info.Version, info.Endpoint, info.CPUs, info.Memory}
	r.Image = &imageReport{info.Spec.Image, info.ImageID, info.Platform, info.Spec.Workdir, info.Spec.Home}
	r.RootAccess = info.Spec.RootAccess
	r.Boundary = new(p.Boundary())
	for _, gap := range p.Gaps() {
		r.Gaps = append(r.Gaps, gapReport{gap, slices.Contains(waived, gap.Name)})
	}
	return nil
}

func (r report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	e, b := r.Engine, r.Boundary
	fmt.Fprintf(w, "Engine\t%s %s at %s\n", e.Name, e.Version, e.Endpoint)
	if e.CPUs > 0 {
		fmt.Fprintf(w, "Machine\t%s, %s of memory\n", plural(e.CPUs, "CPU"), units.BytesSize(float64(e.Memory)))
	}
	if !b.Isolated {
		_ = w.Flush() // a Builder takes all
		return text.String() + "\nThis engine isolates nothing: commands run on this machine, as you, with no limits.\n"
	}
	fmt.Fprintf(w, "Image\t%s (%s%.21s)\n", r.Image.Name, r.Image.Platform, either(r.Image.ID != "", ", "+r.Image.ID, ""))
	fmt.Fprintf(w, "Folders\tthe workdir %s, HOME %s\n", escape(r.Image.Workdir, ""), escape(r.Image.Home, ""))

	fmt.Fprint(w, "\nBoundary, as measured in a container:\n")
	for _, row := range [][2]string{
		{"user", fmt.Sprintf("%d:%d", b.UID, b.GID)},
		{"capabilities", either(len(b.Capabilities) > 0, strings.Join(b.Capabilities, ", "), "none")},
		{"no-new-privileges", either(b.NoNewPrivileges, "on", "off")},
		{"seccomp", either(b.Seccomp, "on", "off")},
		{"read-only-root", either(b.ReadOnlyRoot, "on", "off")},
		{"network", either(b.Network, "reachable", "none")},
		{"memory", either(b.Memory > 0, units.BytesSize(float64(b.Memory)), "no limit")},
		{"swap", either(b.Swap, "allowed", "none")},
		{"cpus", either(b.CPUs > 0, fmt.Sprint(b.CPUs), "no limit")},
		{"pids", either(b.Pids > 0, fmt.Sprint(b.Pids), "no limit")},
		{"kill", either(b.CanKill, "works", "denied")},
	} {
		fmt.Fprintf(w, "  %s\t%s\n", row[0], row[1])
	}
	_ = w.Flush() // a Builder takes all

	if b.GVisor {
		text.WriteString("\nThe kernel is gVisor's, where a reset cannot be verified: each job or lease gets a new container.\n" +
			"The limits on cpus and swap cannot be seen inside, and are as the engine reports them.\n")
	}
	if r.RootAccess {
		text.WriteString("\n--root-access gives up the unprivileged user, the read-only root, and reuse: each job or lease costs a new container.\n" +
			"Commands can change any file of the image or of a writable mount, whoever owns it, and become any user.\n" +
			"An escape through the kernel would be root on the engine's machine, unless the engine is rootless.\n")
	}
	for _, gap := range r.Gaps {
		fmt.Fprintf(&text, "\nGap in %s: want %s, got %s\n  Remedy: %s\n  %s --allow-missing %s\n",
			gap.Name, gap.Want, gap.Got, gap.Remedy, either(gap.Waived, "Waived by", "Or waive it with"), gap.Name)
	}
	if len(r.Gaps) == 0 {
		text.WriteString("\nNo gaps: the container is confined as was asked.\n")
	}
	return text.String()
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
