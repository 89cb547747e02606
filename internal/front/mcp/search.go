package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/warmpool/warmpool/internal/service/api"
)

const (
	maxSearchedFile = 8 << 20
	maxShownLine    = 300
	// searchReaders is how many files are read at once, since each read is a round trip.
	searchReaders = 8
)

// skippedFolders are searched only if the path or the pattern names them.
var skippedFolders = []string{".git", "node_modules", ".venv", "__pycache__"}

type findArgs struct {
	Pattern string `json:"pattern" jsonschema:"a glob, such as *.py or src/**/test_*.{js,ts}; one with no slash is matched against names at any depth, and a leading ! inverts it"`
	Path    string `json:"path,omitempty" jsonschema:"the folder to search, as a path of read_file; default the current directory"`
}

func (w *workspace) findFiles(ctx context.Context, in findArgs) (sdk.Content, error) {
	if in.Pattern == "" {
		return nil, errors.New("pattern is empty; * finds everything")
	}
	return w.search(ctx, in.Path, in.Pattern, func(_ context.Context, file foundFile) (string, bool) {
		if file.Type == "dir" {
			return file.shown + "/\n", true
		}
		return file.shown + "\n", true
	})
}

type grepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"a regular expression (RE2), which is matched against each line"`
	Path       string `json:"path,omitempty" jsonschema:"the folder or the file to search, as a path of read_file; default the current directory"`
	Glob       string `json:"glob,omitempty" jsonschema:"search only the files that match this, as the pattern of find_files"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

func (w *workspace) searchFiles(ctx context.Context, in grepArgs) (sdk.Content, error) {
	if in.IgnoreCase {
		in.Pattern = "(?i)" + in.Pattern
	}
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return nil, fmt.Errorf("pattern: %w", err)
	}
	return w.search(ctx, in.Path, cmp.Or(in.Glob, "*"), func(ctx context.Context, file foundFile) (string, bool) {
		var content bytes.Buffer
		if file.Type != "file" {
			return "", true
		} else if file.Size > maxSearchedFile || api.OpReadFile.Call(ctx, w.sandbox, api.ReadFileArgs{Path: file.path, Length: maxSearchedFile, To: &content}) != nil {
			return "", false
		}
		return matchingLines(file.shown, content.Bytes(), pattern), true
	})
}

func matchingLines(name string, content []byte, pattern *regexp.Regexp) string {
	var found strings.Builder
	number, binary := 0, bytes.IndexByte(content, 0) >= 0
	for line := range bytes.Lines(bytes.TrimPrefix(content, []byte("\ufeff"))) {
		number++
		line = bytes.TrimRight(line, "\r\n")
		switch at := pattern.FindIndex(line); {
		case at == nil:
		case binary:
			return name + ": a binary file that matches\n"
		case found.Len() > maxOutput:
			return found.String()
		case len(line) > maxShownLine:
			from := max(at[0]-maxShownLine/3, 0)
			fmt.Fprintf(&found, "%s:%d:[part of the line] %s\n", name, number, bytes.ToValidUTF8(line[from:min(from+maxShownLine, len(line))], nil))
		default:
			fmt.Fprintf(&found, "%s:%d:%s\n", name, number, printable(line))
		}
	}
	return found.String()
}

type foundFile struct {
	api.FileInfo
	path  string // for the service
	shown string // for the model, who can pass it to another tool
	below string // from the folder that is searched
}

// walk is one search. It follows no link below its start.
type walk struct {
	sandbox api.Sandbox
	glob    string
	inverse bool
	// prefix is the searched folder as the model wrote it, if glob repeats that, as src/**/*.py does for src.
	prefix string
	// visit returns a file's lines of the answer, or false if it cannot be read.
	visit func(context.Context, foundFile) (string, bool)

	matched         int
	lines           []byte
	unread, skipped []string
}

func (w *workspace) search(ctx context.Context, start, glob string, visit func(context.Context, foundFile) (string, bool)) (sdk.Content, error) {
	glob, inverse := strings.CutPrefix(glob, "!")
	switch base, rest := doublestar.SplitPattern(strings.TrimRight(glob, "/")); {
	case strings.HasPrefix(glob, "/") || ownHome.MatchString(glob):
		start, glob = base, rest
	case strings.HasPrefix(glob, "../"):
		start, glob = path.Join(start, base), rest
	case strings.Contains(strings.TrimRight(glob, "/"), "/"):
		glob = path.Clean(glob)
	default:
		glob = "**/" + rest
	}
	if !doublestar.ValidatePattern(glob) || strings.Count(glob, "{") > 4 {
		return nil, fmt.Errorf("%.200q is not a glob, or has more than 4 sets of braces", glob)
	}
	root, err := w.resolve(ctx, cmp.Or(start, "."))
	if err != nil {
		return nil, err
	}
	info, err := api.OpStat.Call(ctx, w.sandbox, root)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, timeLeft(ctx))
	defer cancel()
	s, top := &walk{sandbox: w.sandbox, glob: glob, inverse: inverse, visit: visit}, foundFile{FileInfo: info, path: root, shown: start}
	if first, _, _ := strings.Cut(path.Clean(start), "/"); strings.HasPrefix(glob, first+"/") {
		s.prefix = start
	}
	if info.Type == "dir" {
		s.folder(limited, top)
	} else {
		top.below, s.prefix = path.Base(root), path.Dir(s.prefix)
		s.files(limited, []foundFile{top})
	}

	footer := "searched " + shownPath(root)
	if len(s.lines) > maxOutput {
		s.lines = s.lines[:bytes.LastIndexByte(s.lines[:maxOutput], '\n')+1]
		footer += "; stopped here, since there are too many matches: narrow the search"
	} else if limited.Err() != nil {
		footer += "; stopped before the end, for lack of time: narrow the search"
	} else if s.matched == 0 {
		footer += "; no name matches the glob, in which alternatives are written {a,b}"
	} else if len(s.lines) == 0 {
		footer += "; no line matches"
	}
	footer += some("; left out, unless you name them", s.skipped) + some("; unreadable or above 8 MiB", s.unread)
	return withFooter(string(s.lines), "%s", footer), nil
}

func some(what string, names []string) string {
	const most = 5
	switch {
	case len(names) == 0:
		return ""
	case len(names) > most:
		return fmt.Sprintf("%s: %s and %d more", what, strings.Join(names[:most], ", "), len(names)-most)
	}
	return what + ": " + strings.Join(names, ", ")
}

func (s *walk) over(ctx context.Context) bool { return ctx.Err() != nil || len(s.lines) > maxOutput }

func (s *walk) folder(ctx context.Context, dir foundFile) {
	list, err := api.OpReadDir.Call(ctx, s.sandbox, dir.path)
	if err != nil && ctx.Err() == nil {
		s.unread = append(s.unread, cmp.Or(dir.shown, "."))
	}
	var entries []foundFile
	for _, info := range list.Files {
		name := api.UnescapeName(info.Name)
		entry := foundFile{info, dir.path + "/" + info.Name, listed(name), path.Join(dir.below, name)}
		if dir.shown != "" {
			entry.shown = strings.TrimSuffix(dir.shown, "/") + "/" + entry.shown
		}
		entries = append(entries, entry)
	}
	s.files(ctx, entries)
	for _, entry := range entries {
		switch {
		case entry.Type != "dir" || s.over(ctx):
		case slices.Contains(skippedFolders, entry.Name) && !strings.Contains(s.glob, entry.Name+"/"):
			s.skipped = append(s.skipped, entry.shown)
		default:
			s.folder(ctx, entry)
		}
	}
}

func (s *walk) files(ctx context.Context, entries []foundFile) {
	matching := slices.DeleteFunc(slices.Clone(entries), func(e foundFile) bool {
		return s.inverse == (doublestar.MatchUnvalidated(s.glob, e.below) ||
			s.prefix != "" && doublestar.MatchUnvalidated(s.glob, path.Join(s.prefix, e.below)))
	})
	s.matched += len(matching)
	for files := range slices.Chunk(matching, searchReaders) {
		if s.over(ctx) {
			return
		}
		var readers sync.WaitGroup
		lines, read := make([]string, len(files)), make([]bool, len(files))
		for i, file := range files {
			readers.Go(func() { lines[i], read[i] = s.visit(ctx, file) })
		}
		readers.Wait()
		for i, file := range files {
			if s.lines = append(s.lines, lines[i]...); !read[i] && ctx.Err() == nil {
				s.unread = append(s.unread, file.shown)
			}
		}
	}
}
