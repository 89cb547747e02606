package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// besideGoJudge sends HumanEval to two servers that are running already.
func besideGoJudge(ctx context.Context, b *bench) ([]line, error) {
	const work = "HumanEval over HTTP, 2 at a time, with limits on time and memory"
	if b.humanEval == "" || b.goJudge == "" {
		return []line{{work: work, verdict: "not run: set HUMANEVAL and -go-judge"}}, nil
	}
	programs, _, err := b.humanEvalPrograms()
	if err != nil {
		return nil, err
	}
	ours, done, err := b.serve(ctx, "w", "--preload", humanEvalImports, "--min-idle=2", "--max-size=3")
	if err != nil {
		return nil, err
	}
	defer done()
	theirs, stop, err := b.startGoJudge(ctx)
	if err != nil {
		return nil, err
	}
	defer stop()

	each := func(run func(program string) (string, error)) turn {
		return timed(1, func() error {
			return spread(ctx, len(programs), 2, func(_, i int) error { return expect(passed)(run(programs[i])) })
		})
	}
	times, err := interleave(b.size(9, 1), each(func(program string) (string, error) {
		res, err := ours.Run(ctx, api.Job{
			Command: api.Command{Cmd: api.Argv{python, "t.py"}, CPUTime: api.Duration(judgeTime), Memory: judgeMemory},
			Files:   map[string]api.File{"t.py": {Data: []byte(program), Mode: 0o644}},
		}, api.Streams{})
		if err != nil {
			return "", err
		}
		return stdoutOf(container.Result{Status: res.Status, Stdout: []byte(res.Stdout), Stderr: []byte(res.Stderr)}, nil)
	}), each(theirs))
	if err != nil {
		return nil, err
	}
	return []line{fasterRate(work, len(programs), times[0], "go-judge", times[1], target{})}, nil
}

const judgeTime, judgeMemory = 10 * time.Second, 256 * mib

// startGoJudge returns a function that runs a Python program there.
func (b *bench) startGoJudge(ctx context.Context) (run func(string) (string, error), stop func(), _ error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	address := free.Addr().String()
	free.Close()
	ctx, cancel := context.WithCancel(ctx)
	cmd := command(ctx, b.goJudge, "-http-addr", address, "-parallelism", "2", "-silent", "-release")
	cmd.Dir = b.dir
	stop = func() { cancel(); _ = cmd.Wait() } // it ends by that signal
	if err := cmd.Start(); err != nil {
		cancel()
		return nil, nil, err
	}
	run = func(program string) (string, error) { return runOnGoJudge(ctx, "http://"+address+"/run", program) }
	for range 100 {
		if _, err = run(""); err == nil || pause(ctx, 100*time.Millisecond) != nil {
			break
		}
	}
	if err != nil {
		stop()
		return nil, nil, fmt.Errorf("go-judge: %w", err)
	}
	return run, stop, nil
}

func runOnGoJudge(ctx context.Context, url, program string) (string, error) {
	type object = map[string]any
	body, err := json.Marshal(object{"cmd": []object{{
		"args": []string{python, "t.py"}, "env": []string{"PATH=/usr/bin:/bin"}, "copyIn": object{"t.py": object{"content": program}},
		"files":    []object{{"content": ""}, {"name": "stdout", "max": mib}, {"name": "stderr", "max": mib}},
		"cpuLimit": judgeTime, "memoryLimit": judgeMemory, "procLimit": 256,
	}}})
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var results []struct {
		Status, Error string
		Files         map[string]string
	}
	if err := json.NewDecoder(response.Body).Decode(&results); err != nil {
		return "", err
	}
	if len(results) != 1 || results[0].Status != "Accepted" {
		return "", fmt.Errorf("got %+v", results)
	}
	return results[0].Files["stdout"], nil
}
