package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

var (
	//go:embed sandbox.py
	sandboxDriver string
	//go:embed requirements.txt
	requirements []byte
)

// sandbox is llm-sandbox's pool, in a Python process that times its own jobs.
type sandbox struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	replies *json.Decoder
}

func (b *bench) startSandbox(ctx context.Context, workers int) (*sandbox, error) {
	python, err := virtualenv(ctx)
	if err != nil {
		return nil, fmt.Errorf("installing llm-sandbox: %w", err)
	}
	b.note(fmt.Sprintf("`%s` runs `execute_command` with no environment setup, no periodic health checks and no reset. "+
		"It has all the hardening. Its `run(code)` is not measured: that copies files in through the archive API, "+
		"which cannot write to a tmpfs or a read-only root.", regexp.MustCompile(`llm-sandbox==\S+`).Find(requirements)))

	s := &sandbox{cmd: command(ctx, python, "-I", "-c", sandboxDriver)}
	s.cmd.Stderr = os.Stderr
	if s.stdin, err = s.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := s.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.replies = json.NewDecoder(stdout)
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	if err := s.send(map[string]any{"image": image, "workers": workers, "hardening": b.hardenedPython()}); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *sandbox) send(request map[string]any) error { return json.NewEncoder(s.stdin).Encode(request) }

func (s *sandbox) run(n int, want string, argv ...string) (t timing, err error) {
	if err := s.send(map[string]any{"n": n, "want": want, "argv": argv}); err != nil {
		return t, err
	}
	if err := s.replies.Decode(&t); err != nil {
		return t, fmt.Errorf("no reply from its driver: %w", err)
	}
	return t, nil
}

func (s *sandbox) stop() {
	s.stdin.Close()
	_ = s.cmd.Wait() // its errors are on stderr, and the sweep removes what it left
}

// virtualenv returns a Python that has the requirements, installing them once.
func virtualenv(ctx context.Context) (string, error) {
	cache := os.Getenv("WARMPOOL_DEV_CACHE")
	if cache == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(dir, "warmpool-dev")
	}
	dir := filepath.Join(cache, fmt.Sprint("bench-venv-", crc32.ChecksumIEEE(requirements)))
	python, list, complete := filepath.Join(dir, "bin", "python"), filepath.Join(dir, "requirements.txt"), filepath.Join(dir, "complete")
	_, noPython := os.Stat(python)
	if _, err := os.Stat(complete); errors.Join(err, noPython) == nil {
		return python, nil
	}
	fmt.Fprintln(os.Stderr, "bench: installing llm-sandbox in", dir)
	if _, err := output(command(ctx, "python3", "-m", "venv", "--clear", dir)); err != nil {
		return "", err
	}
	if err := os.WriteFile(list, requirements, 0o644); err != nil {
		return "", err
	}
	if _, err := output(command(ctx, python, "-m", "pip", "install", "--quiet", "--requirement", list)); err != nil {
		return "", err
	}
	return python, os.WriteFile(complete, nil, 0o644)
}
