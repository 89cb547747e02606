package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"
)

// A line is one comparison in the table.
type line struct{ work, ours, theirs, ratio, target, verdict string }

// A target bounds a ratio. The zero value is no target.
type target struct {
	text string
	met  func(ratio float64) bool
}

func atLeast(x float64) target {
	return target{fmt.Sprintf("≥ %g×", x), func(ratio float64) bool { return ratio >= x }}
}

func atMost(x float64) target {
	return target{fmt.Sprintf("≤ %g×", x), func(ratio float64) bool { return ratio <= x }}
}

// same is the target for a cost that must not grow, with room for noise.
var same = atMost(1.2)

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

func compare(work, ours, theirs string, ratio float64, of string, t target) line {
	l := line{work: work, ours: ours, theirs: theirs, ratio: number(ratio) + "× " + of, target: t.text}
	if t.met != nil {
		l.verdict = verdict(t.met(ratio))
	}
	return l
}

// faster compares two sets of times by how many times faster warmpool is.
func faster(work string, ours samples, name string, theirs samples, t target) line {
	return compare(work, summary(ours), name+": "+summary(theirs), theirs.median()/ours.median(), "the speed", t)
}

// slower compares two sets of times by how many times longer warmpool takes.
func slower(work string, ours samples, name string, theirs samples, t target) line {
	return compare(work, summary(ours), name+": "+summary(theirs), ours.median()/theirs.median(), "the time", t)
}

// overhead is slower, with a target for the difference.
func overhead(work string, ours samples, name string, theirs samples, most time.Duration) line {
	l, more := slower(work, ours, name, theirs, target{}), ours.median()-theirs.median()
	l.ratio += ", " + duration(more) + " more"
	l.target, l.verdict = fmt.Sprintf("≤ %g ms more", most.Seconds()*1000), verdict(more <= most.Seconds())
	return l
}

func summary(times samples) string {
	return fmt.Sprintf("%s (p99 %s, n=%d)", duration(times.median()), duration(times.quantile(0.99)), len(times))
}

func number(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func duration(seconds float64) string {
	if seconds >= 1 {
		return number(seconds) + " s"
	}
	return number(seconds*1000) + " ms"
}

func mebibytes(bytes float64) string { return fmt.Sprintf("%.1f MiB", bytes/mib) }

// note adds a paragraph below the table, once.
func (b *bench) note(text string) {
	if !slices.Contains(b.notes, text) {
		b.notes = append(b.notes, text)
	}
}

func (b *bench) printHeader(ctx context.Context) error {
	info, err := b.api.Info(ctx)
	if err != nil {
		return err
	}
	model := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // not every system names its processor
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		model = string(match[1])
	}
	fmt.Printf("- Hardware: %s, %d cores, %.1f GiB\n", model, runtime.NumCPU(), float64(info.MemTotal)/(1<<30))
	fmt.Printf("- Engine: Docker %s, %s, %s, cgroup v%s, Linux %s\n",
		info.ServerVersion, info.DefaultRuntime, info.Driver, info.CgroupVersion, info.KernelVersion)
	fmt.Printf("- Image: %s\n- Go: %s\n\n", image, runtime.Version())
	b.note("Figures and ratios are of medians. The p99 of fewer than 100 samples is the slowest one.")
	if b.quick {
		b.note("**This was a -quick run: its figures mean nothing.**")
	}
	return nil
}

func printTable(lines []line, notes []string) {
	fmt.Println("| work | warmpool | compared with | ratio | target | met |\n|---|---|---|---|---|---|")
	for i, l := range lines {
		if i > 0 && l.work == lines[i-1].work {
			l.work, l.ours = "", ""
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", l.work, l.ours, l.theirs, l.ratio, l.target, l.verdict)
	}
	for _, note := range notes {
		fmt.Printf("\n%s\n", note)
	}
}
