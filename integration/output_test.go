package integration

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/demux"
)

// onWrite is a writer that calls itself with each write.
type onWrite func(p []byte) error

func (f onWrite) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// noise is an endless stream of bytes, the same each time.
func noise() io.Reader { return rand.NewChaCha8([32]byte{}) }

func noiseBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = noise().Read(data)
	return data
}

func TestOutputIsCapturedExactly(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	const flood = "printf first; head -c 100000000 /dev/zero; printf final"
	for name, tt := range map[string]struct {
		script         string
		cmd            container.Cmd
		stdout, stderr string
		dropped        int64
	}{
		"split character":  {script: `printf '\303'; sleep 0.05; printf '\251\r\n\n'`, stdout: "é\r\n\n"},
		"not text":         {script: `printf '\000\376'; printf '\200' >&2`, stdout: "\x00\xfe", stderr: "\x80"},
		"merged in order":  {script: "for i in $(seq 200); do printf o; printf e >&2; done", cmd: container.Cmd{MergeStderr: true}, stdout: strings.Repeat("oe", 200)},
		"opened by name":   {script: "echo o > /dev/stdout; echo e > /dev/stderr", stdout: "o\n", stderr: "e\n"},
		"at the cap":       {script: "printf abcd", cmd: container.Cmd{MaxOutput: 4}, stdout: "abcd"},
		"a cap for each":   {script: "printf abcde; printf vwxyz >&2", cmd: container.Cmd{MaxOutput: 4}, stdout: "abcd", stderr: "vwxy", dropped: 2},
		"head of a flood":  {script: flood, cmd: container.Cmd{MaxOutput: 5}, stdout: "first", dropped: 100000005},
		"tail of a flood":  {script: flood, cmd: container.Cmd{MaxOutput: 5, Keep: demux.Tail}, stdout: "final", dropped: 100000005},
		"ends of a flood":  {script: flood, cmd: container.Cmd{MaxOutput: 10, Keep: demux.Both}, stdout: "firstfinal", dropped: 100000000},
		"the default cap":  {script: "head -c 1048577 /dev/zero", stdout: strings.Repeat("\x00", 1<<20), dropped: 1},
		"no cap":           {script: "head -c 3000000 /dev/zero", cmd: container.Cmd{MaxOutput: -1}, stdout: strings.Repeat("\x00", 3000000)},
		"a very large cap": {script: "head -c 20000001 /dev/zero", cmd: container.Cmd{MaxOutput: 20000000}, stdout: strings.Repeat("\x00", 20000000), dropped: 1},
	} {
		t.Run(name, func(t *testing.T) {
			tt.cmd.Args = container.Shell(tt.script).Args
			res := execute(t, lease, tt.cmd)
			if res.Status != container.StatusOK || string(res.Stdout) != tt.stdout || string(res.Stderr) != tt.stderr {
				t.Errorf("got %s, %.80q and %.80q; want ok, %.80q and %.80q", res.Status, res.Stdout, res.Stderr, tt.stdout, tt.stderr)
			}
			if dropped := res.StdoutDropped + res.StderrDropped; dropped != tt.dropped {
				t.Errorf("%d bytes were dropped, want %d", dropped, tt.dropped)
			}
		})
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	lease := newLease(t, container.Spec{})
	broken := errors.New("broken on purpose")

	t.Run("writers get everything, whatever the cap", func(t *testing.T) {
		data := noiseBytes(8 << 20)
		var stdout, stderr bytes.Buffer
		res := execute(t, lease, container.Cmd{
			Args: []string{"tee", "/dev/stderr"}, MaxOutput: 1,
			Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr,
		})
		if !bytes.Equal(stdout.Bytes(), data) || !bytes.Equal(stderr.Bytes(), data) || len(res.Stdout) > 0 {
			t.Errorf("of %d bytes, %d and %d came back; result %+v", len(data), stdout.Len(), stderr.Len(), res)
		}
	})

	t.Run("output comes while the command runs", func(t *testing.T) {
		answers, answer := io.Pipe()
		defer answer.Close()
		cmd := container.Shell("echo 7; read code; exit $code")
		cmd.Stdin, cmd.Stdout = answers, answer
		if res := execute(t, lease, cmd); res.ExitCode != 7 {
			t.Errorf("got %+v, want the code that it printed", res)
		}
	})

	t.Run("endless stdin that is never read", func(t *testing.T) {
		if res := execute(t, lease, container.Cmd{Args: []string{"sleep", "0.1"}, Stdin: noise()}); res.Status != container.StatusOK {
			t.Errorf("got %+v", res)
		}
	})

	t.Run("a failing writer ends the command", func(t *testing.T) {
		_, err := lease.Exec(t.Context(), container.Cmd{Args: []string{"yes"}, Stdout: onWrite(func([]byte) error { return broken })})
		if !errors.Is(err, broken) {
			t.Errorf("got %v, want the writer's error", err)
		}
		sh(t, lease, "! pgrep -x yes")
	})

	t.Run("a failing reader is not an end of file", func(t *testing.T) {
		cmd := container.Shell("cat && touch whole")
		cmd.Stdin = io.MultiReader(strings.NewReader("a part"), iotest.ErrReader(broken))
		if _, err := lease.Exec(t.Context(), cmd); !errors.Is(err, broken) {
			t.Errorf("got %v, want the reader's error", err)
		}
		sh(t, lease, "test ! -e whole")
	})

	t.Run("a slow reader stalls only its own command", func(t *testing.T) {
		const size = 50_000_000
		stalled, resume := make(chan struct{}), make(chan struct{})
		stall := sync.OnceFunc(func() { close(stalled); <-resume })
		received := 0
		slow := container.Shell("head -c 50000000 /dev/zero; touch finished")
		slow.Stdout = onWrite(func(p []byte) error { stall(); received += len(p); return nil })
		ended := make(chan error, 1)
		go func() { _, err := lease.Exec(t.Context(), slow); ended <- err }()
		select {
		case <-stalled:
		case err := <-ended:
			t.Fatalf("it ended with no output: %v", err)
		}
		func() {
			defer close(resume)
			other := container.Shell("head -c 50000000 /dev/zero; test ! -e finished")
			other.Stdout = io.Discard
			if res := execute(t, lease, other); res.Status != container.StatusOK {
				t.Errorf("the stalled command was not held back: %+v", res)
			}
		}()
		if err := <-ended; err != nil || received != size {
			t.Errorf("got %d bytes and %v, want %d", received, err, size)
		}
	})
}
