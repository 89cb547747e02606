package cli

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warmpool/warmpool/internal/service/api"
)

func TestADownloadThatFallsShortKeepsTheOldFile(t *testing.T) {
	const content = "the new content"
	var folder bytes.Buffer
	w := tar.NewWriter(&folder)
	if err := w.WriteHeader(&tar.Header{Name: "file", Size: int64(len(content)), Mode: 0o644}); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		src, kind, sent string
		drop            bool
		want            string
	}{
		"a file's connection drops":   {"w:file", "file", content[:7], true, "broke"},
		"a file shrinks":              {"w:file", "file", content[:7], false, "shrank"},
		"a folder's connection drops": {"w:.", "dir", folder.String() + content[:7], true, "broke"},
		"a folder's archive is cut":   {"w:.", "dir", folder.String() + content[:7], false, "unexpected EOF"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "file"), []byte("old"), 0o600); err != nil {
			t.Fatal(err)
		}
		var lost atomic.Int64
		_, stderr, code := executeAt(t, func(w http.ResponseWriter, r *http.Request) {
			if path.Base(r.URL.Path) == "stat" {
				answering(http.StatusOK, api.FileInfo{Type: c.kind, Size: int64(len(content)) - lost.Load(), Mode: "644"})(w, r)
				return
			}
			lost.Store(int64(len(content[7:])))
			_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{api.StreamStdout, 0, 0, 0}, uint32(len(c.sent))), c.sent...))
			if _ = http.NewResponseController(w).Flush(); c.drop {
				panic(http.ErrAbortHandler)
			}
		}, "", "cp", c.src, dir)
		kept, _ := os.ReadFile(filepath.Join(dir, "file"))
		if left, _ := os.ReadDir(dir); code != 125 || !strings.Contains(stderr, c.want) || string(kept) != "old" || len(left) != 1 {
			t.Errorf("%s: exit %d, %q; the file holds %q, among %v", name, code, stderr, kept, left)
		}
	}
}

// Every file in /sys has the size of a page.
func TestAFileThatOverstatesItsSizeIsDownloaded(t *testing.T) {
	dir := t.TempDir()
	_, stderr, code := executeAt(t, func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "stat" {
			answering(http.StatusOK, api.FileInfo{Type: "file", Size: 4096, Mode: "444"})(w, r)
			return
		}
		_, _ = w.Write([]byte{api.StreamStdout, 0, 0, 0, 0, 0, 0, 3, '0', '-', '1'})
	}, "", "cp", "w:online", dir)
	if got, _ := os.ReadFile(filepath.Join(dir, "online")); code != 0 || string(got) != "0-1" {
		t.Errorf("exit %d, %q; the file holds %q", code, stderr, got)
	}
}
