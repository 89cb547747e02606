package integration

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestMCPDoesWhatAModelMeans(t *testing.T) {
	t.Parallel()
	c := newMCPSetup(t).start(t)
	c.subtest("home", checkMCPHome)
	c.subtest("line endings", checkMCPLineEndings)
	c.subtest("listed names", checkMCPListedNames)
	c.subtest("numbers", checkMCPNumbers)
	c.subtest("unbuffered", checkMCPUnbuffered)
}

func checkMCPHome(t *testing.T, c *mcpClient) {
	c.ok("write_file", "path", "~/.toolrc", "content", "a\n")
	c.ok("edit_file", "path", "$HOME/.toolrc", "old_string", "a", "new_string", "b")
	wantText(t, "the shell's view", c.run(`cat ~/.toolrc; [ ! -e ./~ ]`), "b\n[exit code 0]")
	wantText(t, "the file", c.ok("read_file", "path", "~/.toolrc"), "b\n")
	wantCLIText(t, c.ok("list_files", "path", "~"), " .toolrc\n")
	wantCLIText(t, c.fails("write_file", "path", "~root/f", "content", ""), "./~root/f")
}

func checkMCPLineEndings(t *testing.T, c *mcpClient) {
	c.ok("write_file", "path", "crlf", "content", "one\r\ntwo\r\nthree")
	c.ok("edit_file", "path", "crlf", "old_string", "three", "new_string", "three\nfour")
	wantText(t, "an added line", c.ok("read_file", "path", "crlf"), "one\r\ntwo\r\nthree\r\nfour")
	c.ok("edit_file", "path", "crlf", "old_string", "one\ntwo\n", "new_string", "1\n2\n")
	wantText(t, "two quoted lines", c.ok("read_file", "path", "crlf"), "1\r\n2\r\nthree\r\nfour")
}

func checkMCPListedNames(t *testing.T, c *mcpClient) {
	c.run(`mkdir odd; cd odd; for name in $'caf\xe9' $'two\nlines' '"q"' 'a\xe9' '~' ' x ' $'nb\xc2\xa0sp'; do echo old >"$name"; done; cd ..`)
	list := c.ok("list_files", "path", "odd")
	for line := range strings.Lines(list) {
		path := "odd/" + strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)[3]
		c.ok("edit_file", "path", path, "old_string", "old", "new_string", "edited")
		wantText(t, path, c.ok("read_file", "path", path), "edited\n")
		c.ok("write_file", "path", path, "content", "new\n")
	}
	wantText(t, "the files", c.run("cat odd/*"), strings.Repeat("new\n", 7)+"[exit code 0]")
	wantText(t, "a name from ls", c.ok("read_file", "path", strings.Fields(c.run("ls odd/caf*"))[0]), "new\n")
}

func checkMCPNumbers(t *testing.T, c *mcpClient) {
	input := json.RawMessage("[1234567890123456789,2.0]")
	wantText(t, "Python", c.ok("run_script", "language", "python", "input", input, "source", "def main(x): print(x); return x"),
		"[1234567890123456789, 2.0]\n[returned: [1234567890123456789,2.0]]")
	wantCLIText(t, c.fails("run_script", "language", "javascript", "input", input, "source", "return input"), "1234567890123456789")
}

func checkMCPUnbuffered(t *testing.T, c *mcpClient) {
	const killed = `import os; print("hello", end=""); os.kill(os.getpid(), 9)` // as by a timeout, with no wait
	wantCLIText(t, c.run("exec python3 -c '"+killed+"'"), "hello\n[exit code 137")
	wantCLIText(t, c.ok("run_script", "language", "python", "source", killed), "hello\n[failed")
	c.ok("start_process", "command", `python3 -c 'import time; print("hello"); time.sleep(99)'`)
	wantCLIText(t, c.ok("read_process", "id", 1, "wait_seconds", 30), "hello", "is running")
}
