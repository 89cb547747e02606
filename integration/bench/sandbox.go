package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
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
	venv, err := output(command(ctx, "hack/venv", "integration/bench/requirements.txt"))
	if err != nil {
		return nil, fmt.Errorf("installing llm-sandbox: %w", err)
	}
	b.note(fmt.Sprintf("`%s` runs `execute_command` with no environment setup, no periodic health checks and no reset. "+
		"It has all the hardening. Its `run(code)` is not measured: that copies files in through the archive API, "+
		"which cannot write to a tmpfs or a read-only root.", regexp.MustCompile(`llm-sandbox==\S+`).Find(requirements)))

	s := &sandbox{cmd: command(ctx, filepath.Join(strings.TrimSpace(venv), "bin", "python"), "-I", "-c", sandboxDriver)}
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
