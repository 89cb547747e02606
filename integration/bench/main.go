// Bench measures warmpool beside its alternatives on the engine at DOCKER_HOST,
// and prints a Markdown table. Run it with `make bench`.
//
// The engine must run on this Linux machine, whose /proc and cgroups it reads.
// A missed target is a result; a wrong output or a failed command is an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// A row measures one kind of work, and returns its lines of the table.
type row struct {
	name    string
	measure func(context.Context, *bench) ([]line, error)
}

var rows = []row{
	{"latency", latency},
	{"throughput", throughput},
	{"idle-memory", idleMemory},
	{"humaneval", humanEval},
	{"imports", imports},
	{"go-judge", besideGoJudge},
	{"seeded", seeded},
	{"file", largeFile},
	{"folder", folder},
	{"cold", cold},
	{"batch", batchScale},
	{"pools", poolScale},
	{"sharing", sharedLimit},
	{"http", overHTTP},
	{"resume", resume},
	{"saves", saves},
	{"tenfold", tenfoldSaves},
	{"database", databaseSaves},
	{"tool", toolCall},
	{"cell", cells},
	{"inspect", inspectSample},
	{"cluster", onCluster},
}

type options struct {
	only, chart, cli, humanEval, goJudge string
	quick                                bool
}

func main() {
	var o options
	flag.StringVar(&o.only, "only", "", "run only the rows whose name matches `REGEXP`")
	flag.StringVar(&o.chart, "chart", "", "draw the latency and throughput rows in an SVG `FILE`")
	flag.StringVar(&o.cli, "warmpool", "bin/warmpool", "the CLI's `PATH`")
	flag.StringVar(&o.humanEval, "humaneval", "", "the `PATH` of HumanEval.jsonl.gz")
	flag.StringVar(&o.goJudge, "go-judge", "", "the absolute `PATH` of a go-judge binary, to measure beside warmpool")
	flag.BoolVar(&o.quick, "quick", false, "only check that the rows run; the figures mean nothing")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: select rows with -only", flag.Arg(0))
	}
	selected, err := selectRows(o)
	if err != nil {
		return err
	}
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if err := b.printHeader(ctx); err != nil {
		return err
	}

	var lines []line
	for _, r := range selected {
		start := time.Now()
		measured, failure := r.measure(ctx, b)
		failure = errors.Join(failure, b.sweep(ctx))
		if ctx.Err() != nil {
			return errors.Join(errors.New("interrupted"), failure)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", r.name, failure))
			measured = []line{{work: r.name, verdict: "**failed**"}}
		}
		lines = append(lines, measured...)
		fmt.Fprintf(os.Stderr, "bench: %s took %.0f s\n", r.name, time.Since(start).Seconds())
	}
	printTable(lines, b.notes)
	if o.chart != "" && len(b.panels) > 0 {
		err = errors.Join(err, os.WriteFile(o.chart, chart(b.panels), 0o644))
	}
	return err
}

func selectRows(o options) ([]row, error) {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	selected := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !only.MatchString(r.name) })
	if len(selected) == 0 {
		var names []string
		for _, r := range rows {
			names = append(names, r.name)
		}
		return nil, fmt.Errorf("-only %q matches none of %v", o.only, names)
	}
	if o.chart != "" && !only.MatchString("latency") && !only.MatchString("throughput") {
		return nil, errors.New("-chart needs the latency or the throughput row")
	}
	return selected, nil
}
