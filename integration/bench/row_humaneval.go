package main

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// python is the path both in the image and on the host, where PATH may hold a slow shim.
const python = "/usr/bin/python3"

func humanEval(ctx context.Context, b *bench) ([]line, error) {
	const work = "HumanEval through `batch`, 2 at a time"
	if b.humanEval == "" {
		return []line{{work: work, verdict: "not run: set HUMANEVAL"}}, nil
	}
	programs, err := readHumanEval(b.humanEval)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.humanEval, err)
	}
	programs = programs[:min(len(programs), b.size(len(programs), 6))]

	inImage, err := b.runNew(ctx, python, "-V")
	if err != nil {
		return nil, err
	}
	if err := expect(inImage)(output(command(ctx, python, "-V"))); err != nil {
		return nil, fmt.Errorf("the host's %s must be the image's version: %w", python, err)
	}

	var jobs []byte
	path := func(i int) string { return filepath.Join(b.dir, fmt.Sprintf("problem%d.py", i)) }
	for i, program := range programs {
		job, err := json.Marshal(map[string]any{"cmd": []string{python, "t.py"}, "files": map[string]string{"t.py": program}})
		if err != nil {
			return nil, err
		}
		jobs = append(append(jobs, job...), '\n')
		if err := os.WriteFile(path(i), []byte(program), 0o644); err != nil {
			return nil, err
		}
	}
	times, err := interleave(b.size(3, 1),
		timed(1, func() error {
			_, err := b.batch(ctx, jobs, 2, passed)
			return err
		}),
		timed(1, func() error {
			return spread(ctx, len(programs), 2, func(_, i int) error {
				return expect(passed)(output(command(ctx, python, path(i))))
			})
		}))
	if err != nil {
		return nil, err
	}
	return []line{slower(fmt.Sprintf("%s, %d problems", work, len(programs)), times[0],
		"bare "+strings.TrimSpace(inImage), times[1], atMost(1.6))}, nil
}

// passed is what a program prints after its tests.
const passed = "passed\n"

func readHumanEval(path string) (programs []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	for problems := json.NewDecoder(text); len(programs) == 0 || problems.More(); {
		var p struct {
			Prompt, Test string
			Solution     string `json:"canonical_solution"`
			Entry        string `json:"entry_point"`
		}
		if err := problems.Decode(&p); err != nil {
			return nil, err
		}
		programs = append(programs, fmt.Sprintf("%s%s\n%s\ncheck(%s)\nprint('passed')\n", p.Prompt, p.Solution, p.Test, p.Entry))
	}
	return programs, nil
}
