package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func batchScale(ctx context.Context, b *bench) ([]line, error) {
	few := b.size(10_000, 30)
	var peak, perJob [2]float64
	for i, n := range []int{few, 10 * few} {
		jobs := bytes.Repeat([]byte(`{"cmd": ["/bin/true"]}`+"\n"), n)
		start := time.Now()
		var err error
		if peak[i], err = b.batch(ctx, jobs, 4, batchResult{Status: "ok"}); err != nil {
			return nil, err
		}
		perJob[i] = time.Since(start).Seconds() / float64(n)
	}
	work, other := fmt.Sprintf("`batch` with %d jobs: ", 10*few), fmt.Sprintf("%d jobs: ", few)
	return []line{
		compare(work+"peak RSS", mebibytes(peak[1]), other+mebibytes(peak[0]), peak[1]/peak[0], "the memory", atMost(1.5)),
		compare(work+"time a job", duration(perJob[1]), other+duration(perJob[0]), perJob[1]/perJob[0], "the time", same),
	}, nil
}

type batchResult struct {
	Status, Stdout string
	Forked         bool
}

// batch runs jobs through the CLI, checks each result, and returns the CLI's peak RSS in bytes.
func (b *bench) batch(ctx context.Context, jobs []byte, workers int, want batchResult, flags ...string) (peak float64, err error) {
	path := filepath.Join(b.dir, "jobs.jsonl")
	if err := os.WriteFile(path, jobs, 0o644); err != nil {
		return 0, err
	}
	var stdout, stderr bytes.Buffer
	cmd := b.warmpool(ctx, "batch", append(flags, "--jobs", fmt.Sprint(workers), path)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	// The peak in a child's rusage includes its parent's, from before the exec.
	peak, err = watch(50*time.Millisecond, cmd.Wait, func() float64 {
		kib, _ := readNumber(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmHWM:") // 0 once it has exited
		return kib * 1024
	})
	if err != nil {
		return 0, fmt.Errorf("warmpool batch: %w: %s", err, &stderr)
	}
	results := json.NewDecoder(&stdout)
	for range bytes.Count(jobs, []byte("\n")) {
		var res struct {
			batchResult
			Stderr string
		}
		if err := results.Decode(&res); err != nil {
			return 0, fmt.Errorf("warmpool batch: a result is missing: %w", err)
		}
		if want.Status != "ok" {
			res.Stdout = ""
		}
		if res.batchResult != want {
			return 0, fmt.Errorf("warmpool batch: a job went wrong: %+v", res)
		}
	}
	return peak, nil
}
