package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
)

// python is the path both in the image and on the host, where PATH may hold a slow shim.
const python = "/usr/bin/python3"

// humanEvalImports are the two modules that its programs use most.
const humanEvalImports = "python:typing,math"

func humanEval(ctx context.Context, b *bench) ([]line, error) {
	if b.humanEval == "" {
		return []line{{work: "HumanEval", verdict: "not run: set HUMANEVAL"}}, nil
	}
	programs, unsolved, err := b.humanEvalPrograms()
	if err != nil {
		return nil, err
	}
	inImage, err := b.runNew(ctx, python, "-V")
	if err != nil {
		return nil, err
	}
	if err := expect(inImage)(output(command(ctx, python, "-V"))); err != nil {
		return nil, fmt.Errorf("the host's %s must be the image's version: %w", python, err)
	}
	if _, err := b.batch(ctx, pythonJobs(unsolved), 2, batchResult{Status: "failed", Forked: true}, "--preload", humanEvalImports); err != nil {
		return nil, fmt.Errorf("with the solutions removed: %w", err)
	}

	path := func(i int) string { return filepath.Join(b.dir, fmt.Sprintf("problem%d.py", i%len(programs))) }
	for i, program := range programs {
		if err := os.WriteFile(path(i), []byte(program), 0o644); err != nil {
			return nil, err
		}
	}
	repeats := b.size(10, 1)
	n, jobs := repeats*len(programs), bytes.Repeat(pythonJobs(programs), repeats)
	through := func(preload string) turn {
		return timed(1, func() error {
			_, err := b.batch(ctx, jobs, 2, batchResult{"ok", passed, preload != ""}, "--preload", preload)
			return err
		})
	}
	times, err := interleave(b.size(5, 1), timed(1, func() error {
		return spread(ctx, n, 2, func(_, i int) error { return expect(passed)(output(command(ctx, python, path(i)))) })
	}), through(humanEvalImports), through("python"), through(""))
	if err != nil {
		return nil, err
	}
	bare := "bare " + strings.TrimSpace(inImage)
	return []line{
		fasterRate(fmt.Sprintf("HumanEval through `batch`, %d jobs, with its imports preloaded", n), n, times[1], bare, times[0], atLeast(2)),
		fasterRate("the same with `--preload python` alone", n, times[2], bare, times[0], target{}),
		fasterRate("the same, cold", n, times[3], bare, times[0], target{}),
	}, nil
}

func pythonJobs(programs []string) (jobs []byte) {
	for _, program := range programs {
		job, _ := json.Marshal(map[string]any{"cmd": []string{python, "t.py"}, "files": map[string]string{"t.py": program}}) // strings cannot fail
		jobs = append(append(jobs, job...), '\n')
	}
	return jobs
}

// passed is what a program prints after its tests.
const passed = "passed\n"

// humanEvalPrograms returns each problem with its solution, and without.
func (b *bench) humanEvalPrograms() (solved, unsolved []string, _ error) {
	file, err := os.Open(b.humanEval)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", b.humanEval, err)
	}
	for problems := json.NewDecoder(text); len(solved) == 0 || problems.More() && len(solved) < b.size(math.MaxInt, 6); {
		var p struct {
			Prompt, Test string
			Solution     string `json:"canonical_solution"`
			Entry        string `json:"entry_point"`
		}
		if err := problems.Decode(&p); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", b.humanEval, err)
		}
		tests := fmt.Sprintf("\n%s\ncheck(%s)\nprint('passed')\n", p.Test, p.Entry)
		solved, unsolved = append(solved, p.Prompt+p.Solution+tests), append(unsolved, p.Prompt+tests)
	}
	return solved, unsolved, nil
}
