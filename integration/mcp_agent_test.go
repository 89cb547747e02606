package integration

import (
	"bytes"
	"image/png"
	"strings"
	"testing"
)

func TestMCPForAnAgent(t *testing.T) {
	t.Parallel()
	c := newMCPSetup(t, "--image", pythonSpec(t, "3.11", "").Image).start(t)

	c.subtest("every tool says whether it destroys", func(t *testing.T, c *mcpClient) {
		var harmless []string
		for _, tool := range c.tools {
			if hints := tool.Annotations; hints.DestructiveHint == nil {
				t.Errorf("%s has no annotations", tool.Name)
			} else if hints.ReadOnlyHint {
				harmless = append(harmless, tool.Name)
			}
		}
		wantText(t, "those that only read", strings.Join(harmless, " "), "diff find_files list_files list_processes list_snapshots read_file read_process search_files")
	})

	c.subtest("code keeps its variables, and draws", func(t *testing.T, c *mcpClient) {
		wantText(t, "a value", c.ok("run_code", "code", "x = 21; print('hi'); x * 2"), "hi\n42\n[ok]")
		wantCLIText(t, c.ok("run_code", "code", "x / 0"), "x / 0", "ZeroDivisionError", "[failed]")
		chart := c.call("run_code", "code", "import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()")
		if _, err := png.Decode(bytes.NewReader(chart.Content[len(chart.Content)-1].Data)); err != nil {
			t.Errorf("%v in %s", err, chart.text())
		}
		wantCLIText(t, c.ok("run_code", "code", "while True: pass", "timeout_seconds", 0.1), "[timed out, and was interrupted]")
		wantCLIText(t, c.ok("run_code", "code", "import os; os.abort()"), "[notice: the interpreter's variables and imports are gone: it was ended by SIGABRT")
	})

	c.subtest("file tools follow cd", func(t *testing.T, c *mcpClient) {
		c.run("mkdir app; echo top > n.txt; echo inner > app/n.txt; cd app")
		wantText(t, "a write", c.ok("write_file", "path", "n.txt", "content", "new\n"), "Wrote 4 bytes to /workspace/app/n.txt.")
		wantCLIText(t, c.ok("edit_file", "path", "./n.txt", "old_string", "new", "new_string", "newer"), "/workspace/app/n.txt")
		wantCLIText(t, c.ok("run_code", "code", "open('absent')"), "start at /workspace/app, and this code's")
		wantText(t, "the other", c.ok("read_file", "path", "../n.txt"), "top\n")
		wantText(t, "both", c.run("cat n.txt ../n.txt; cd .."), "newer\ntop\n[exit code 0]")
	})
}

func TestMCPSearchesWithNoProgramInTheImage(t *testing.T) {
	t.Parallel()
	c := newMCPSetup(t, "--image", busybox).start(t)
	c.run(`mkdir -p src/deep .git; printf 'one\r\nTwo\r\n' > src/a.py; echo two > 'src/deep/b c.js'; echo two > .git/c.py; printf 'two\0' > bin; ln -s .. src/up; seq 99999 > many`)
	const footer = "[searched /workspace; left out, unless you name them: .git]"
	wantText(t, "names", c.ok("find_files", "pattern", "*.{py,js}"), "src/a.py\nsrc/deep/b c.js\n"+footer)
	wantText(t, "a folder", c.ok("find_files", "pattern", "d*", "path", "src"), "src/deep/\n[searched /workspace/src]")
	wantText(t, "one that is left out", c.ok("find_files", "pattern", ".git/*"), ".git/c.py\n[searched /workspace]")
	wantText(t, "contents", c.ok("search_files", "pattern", "^two", "ignore_case", true), "bin: a binary file that matches\nsrc/a.py:2:Two\nsrc/deep/b c.js:1:two\n"+footer)
	wantText(t, "one file", c.ok("search_files", "pattern", "e$", "path", "src/a.py"), "src/a.py:1:one\n[searched /workspace/src/a.py]")
	wantCLIText(t, c.ok("search_files", "pattern", "two", "glob", "*.py,*.js"), "no name matches")
	wantCLIText(t, c.ok("search_files", "pattern", "three"), "no line matches")
	for _, each := range [][3]string{
		{"/workspace/src/**/*.py", "", "/workspace/src/a.py\n"}, {"src/**/*.py", "src", "src/a.py\n"}, {"src/**/*.py", "src/a.py", "src/a.py\n"},
		{"../*.py", "src/deep", "src/a.py\n"}, {"!{*.js,deep,up}", "src", "src/a.py\n"}, {"./*.py", "", ""}, {"*/*.py", "src", ""},
	} {
		found, _, _ := strings.Cut(c.ok("find_files", "pattern", each[0], "path", each[1]), "[")
		wantText(t, each[0], found, each[2])
	}
	wantCLIText(t, c.ok("search_files", "pattern", "1"), "many:1:1\n", "too many matches")
	wantCLIText(t, c.fails("search_files", "pattern", "("), "missing closing )")
	wantCLIText(t, c.fails("find_files", "pattern", "*", "path", "absent"), "no such file")
}

func TestMCPAnswersInTimeAndTheWorkGoesOn(t *testing.T) {
	t.Parallel()
	c := newMCPSetup(t, "--answer-within", "1s").start(t)
	eventually(t, "the sandbox has started", func() bool { return !c.call("list_files").IsError })
	long := c.call("run_command", "command", "echo first; until [ -e go ]; do sleep .01; done; echo second")
	if wantCLIText(t, long.text(), "still running, as background process 1"); long.Progress == 0 {
		t.Error("there was no progress")
	}
	c.ok("write_file", "path", "go", "content", "")
	eventually(t, "it has ended", func() bool { return strings.Contains(c.ok("list_processes"), "process 1 has ended") })
	if all := long.text() + c.ok("read_process", "id", 1); strings.Count(all, "first\n") != 1 || strings.Count(all, "second\n") != 1 {
		t.Errorf("got %q", all)
	}
	wantCLIText(t, c.ok("run_command", "command", "sleep 300", "timeout_seconds", 2), "background process 2")
	eventually(t, "its timeout has ended it", func() bool { return strings.Contains(c.ok("list_processes"), "process 2 has timed out") })

	seen := c.ok("run_code", "code", "import time; x = 7; display('shown'); print('begun'); time.sleep(300)")
	wantCLIText(t, seen, "still running")
	eventually(t, "the code has begun", func() bool { seen += c.ok("wait_for_code"); return strings.Contains(seen, "begun") })
	wantCLIText(t, c.fails("run_code", "code", "x = 8"), "was not run")
	wantCLIText(t, c.ok("wait_for_code", "interrupt", true), "'shown'", "time.sleep(300)", "[interrupted]")
	wantText(t, "the variable", c.ok("run_code", "code", "x"), "7\n[ok]")

	c.ok("snapshot")
	wantCLIText(t, c.ok("run_code", "code", "time.sleep(300)"), "still running")
	c.ok("restore", "snapshot", "1")
	wantCLIText(t, c.ok("run_code", "code", "x")+c.ok("wait_for_code"), "variables and imports are gone")
}
