package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/service/api"
)

func TestNumbersCrossHTTPAsWritten(t *testing.T) {
	t.Parallel()
	const numbers = `[1234567890123456789,2.0,123456789012345678901234567890]`
	result, err := startServer(t).RunScript(t.Context(), api.Script{
		Language: "python", Source: "def main(x):\n    return call_tool('echo', x)", Input: jsontext.Value(numbers), Tools: []string{"echo"},
	}, api.Streams{}, func(_ context.Context, call api.Call) (jsontext.Value, error) {
		wantText(t, "the call", string(call.Args), numbers)
		return call.Args, nil
	})
	check(t, err)
	wantText(t, fmt.Sprint("the value, with the failure ", result.Failure), string(result.Value), numbers)
}

func TestUploadThatEndsEarlyLeavesTheFile(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.create("w")
	s.sh("w", "echo old > f")
	for name, rest := range map[string]string{
		"short of its length": "Content-Length: 100\r\n\r\nnew",
		"between two chunks":  "Transfer-Encoding: chunked\r\n\r\n3\r\nnew\r\n",
		"before any byte":     "Content-Length: 100\r\n\r\n",
	} {
		conn, err := net.Dial("unix", strings.TrimPrefix(s.host, "unix://"))
		check(t, err)
		_, err = fmt.Fprintf(conn, "PUT /v1/workspaces/w/file?path=f HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", testToken, rest)
		check(t, errors.Join(err, conn.(*net.UnixConn).CloseWrite()))
		answer, err := io.ReadAll(conn)
		check(t, errors.Join(err, conn.Close()))
		if strings.HasPrefix(string(answer), "HTTP/1.1 2") {
			t.Errorf("%s: got %s", name, answer)
		}
		wantText(t, name, s.sh("w", "cat f"), "old")
	}

	source := io.MultiReader(strings.NewReader(strings.Repeat("new", 1<<20)), iotest.ErrReader(io.ErrUnexpectedEOF))
	wantError(t, "the client's upload", api.OpWriteFile.Call(t.Context(), s.Sandbox("w"), api.WriteFileArgs{Path: "f", From: source}), io.ErrUnexpectedEOF)
	wantText(t, "after the client's upload", s.sh("w", "head -c 9 f"), "old")
}

func TestCommandWhoseFolderIsGoneIsNotToBeRetried(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.create("w")
	s.fetch(200, "POST", "/v1/workspaces/w/exec", `{"cmd": "touch work; mkdir build; cd build", "keep_shell": true}`)
	s.sh("w", "rmdir build")
	_, text := s.fetch(409, "POST", "/v1/workspaces/w/exec", `{"cmd": "rm -rf ./*", "keep_shell": true}`)
	wantCLIText(t, text, `"code":"directory_gone"`, `"error_kind":"invalid"`, "/workspace/build")
	wantText(t, "the workdir", s.sh("w", "ls"), "work")
}
