package integration

import (
	"strings"
	"testing"
)

func TestMCPTellsOfWhatWentWrongAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := newMCPSetup(t, "--memory", "128m", "--storage", "memory", "--workdir-size", "1m").start(t)
	c.subtest("a folder that is gone", checkMCPDirGone)
	c.subtest("memory", checkMCPMemory)
	c.subtest("a full disk", checkMCPFullDisk)
}

func checkMCPDirGone(t *testing.T, c *mcpClient) {
	c.run("touch work")
	for _, tool := range []string{"run_command", "start_process"} {
		c.run("mkdir /tmp/build; cd /tmp/build; rmdir /tmp/build")
		c.ok("list_files", "path", "~") // this must not use the error up
		wantCLIText(t, c.fails(tool, "command", "rm -rf ./*"), "/tmp/build", "/workspace", "Nothing was run")
		wantText(t, "the next command", c.run("pwd; ls"), "/workspace\nwork\n[exit code 0]")
	}
}

func checkMCPMemory(t *testing.T, c *mcpClient) {
	notOnCluster(t, "a kill for memory that spares the container")
	const hog, killed = `python3 -c 'b"x" * (900 << 20)' | cat`, "; a process was killed because the sandbox ran out of memory"
	wantCLIText(t, c.run(hog), "exit code 0"+killed)
	wantCLIText(t, c.ok("run_script", "language", "python", "input", hog, "source", "import os\ndef main(hog): return os.system(hog)"), "returned: 0"+killed)
	c.ok("start_process", "command", hog)
	eventually(t, "it has ended", func() bool { return strings.Contains(c.ok("list_processes"), "has ended") })
	wantCLIText(t, c.ok("list_processes"), "exit code 0"+killed)
}

func checkMCPFullDisk(t *testing.T, c *mcpClient) {
	c.run("echo old >work; head -c 2000000 /dev/zero >filler")
	wantCLIText(t, c.fails("edit_file", "path", "work", "old_string", "old", "new_string", strings.Repeat("new\n", 10_000)), "no space")
	wantText(t, "the file", c.run("cat work; ls -A"), "old\nfiller\nwork\n[exit code 0]")
}
