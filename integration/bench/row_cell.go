package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/warmpool/warmpool/container"
)

const warmCell = "x * 2"

// cells measures a warm cell beside a Jupyter kernel that has no container.
func cells(ctx context.Context, b *bench) ([]line, error) {
	lease, done, err := b.lease(ctx, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer done()
	ours := func(code string) (string, error) {
		res, err := lease.RunCode(ctx, container.Cell{Code: code})
		if len(res.Results) == 0 {
			return string(res.Stderr), err
		}
		return string(res.Results[0]["text/plain"]), err
	}
	begun := time.Now()
	if err := expect("")(ours("x = 21")); err != nil {
		return nil, err
	}
	first := time.Since(begun)

	n := b.size(300, 5)
	theirs, stop, err := startJupyter(ctx, n)
	if err != nil {
		return nil, err
	}
	defer stop()
	times, err := interleave(b.size(5, 1), timed(n, func() error { return expect("42")(ours(warmCell)) }), theirs)
	if err != nil {
		return nil, err
	}
	b.note("The Jupyter kernel is ipykernel on the host, with no history, and jupyter_client times each cell until it has the reply and the output.")
	return []line{
		faster("a warm cell on a held lease", times[0], "a Jupyter kernel on the host", times[1], atLeast(1)),
		{work: "the first cell, which starts its interpreter", ours: summary(samples{first.Seconds()})},
	}, nil
}

// startJupyter returns a turn of n cells, which the kernel's client times by itself.
func startJupyter(ctx context.Context, n int) (_ turn, stop func(), _ error) {
	const dir = "integration/testdata/jupyter/"
	venv, err := output(command(ctx, "hack/venv", dir+"requirements.txt"))
	if err != nil {
		return nil, nil, fmt.Errorf("installing Jupyter: %w", err)
	}
	cmd := command(ctx, filepath.Join(strings.TrimSpace(venv), "bin", "python"), dir+"kernel.py")
	cmd.Stderr = os.Stderr
	stdin, _ := cmd.StdinPipe() // Start fails too if these do
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	answers := json.NewDecoder(stdout)
	var answer struct {
		Seconds float64
		Results []map[string]string
	}
	run := func(code string) error {
		if err := json.NewEncoder(stdin).Encode(code); err != nil {
			return err
		}
		return answers.Decode(&answer)
	}
	stop = func() {
		stdin.Close()
		_ = cmd.Wait() // its errors are on stderr
	}
	return func() (took samples, err error) {
		for err = run("x = 21"); err == nil && len(took) < n; took = append(took, answer.Seconds) {
			if err = run(warmCell); err == nil {
				err = expect("[map[text/plain:42]]")(fmt.Sprint(answer.Results), nil)
			}
		}
		return took, err
	}, stop, nil
}
