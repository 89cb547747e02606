// Package fusion translates between a job and the JSON of SandboxFusion's
// POST /run_code, which trainers such as verl call. docs/guides/judging.md describes it.
package fusion

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/service/api"
)

// language says how a file of code is compiled, if it is, and run.
type language struct {
	file, compile, run string
	// native means that the kernel's limit is the one on its stack.
	native bool
}

// languages has those that need nothing but their own tools.
var languages = map[string]language{
	"python":        {file: "sandbox_main.py", run: "python3 sandbox_main.py"},
	"pytest":        {file: "sandbox_main.py", run: "pytest sandbox_main.py"},
	"bash":          {file: "sandbox_main.sh", run: "bash sandbox_main.sh"},
	"nodejs":        {file: "sandbox_main.js", run: "node sandbox_main.js"},
	"typescript":    {file: "sandbox_main.ts", run: "tsx sandbox_main.ts"},
	"php":           {file: "sandbox_main.php", run: "php -f sandbox_main.php"},
	"lua":           {file: "sandbox_main.lua", run: "lua sandbox_main.lua"},
	"R":             {file: "sandbox_main.R", run: "Rscript sandbox_main.R"},
	"perl":          {file: "sandbox_main.pl", run: "perl sandbox_main.pl"},
	"ruby":          {file: "sandbox_main.rb", run: "ruby sandbox_main.rb"},
	"julia":         {file: "sandbox_main.jl", run: "julia sandbox_main.jl"},
	"racket":        {file: "sandbox_main.rkt", run: "racket sandbox_main.rkt"},
	"kotlin_script": {file: "sandbox_main.kts", run: "kotlin sandbox_main.kts"},
	"go_test":       {file: "sandbox_main_test.go", run: "go test sandbox_main_test.go"},
	"go":            {file: "sandbox_main.go", compile: "go build -o out sandbox_main.go", run: "./out"},
	"java":          {file: "Main.java", compile: "javac Main.java", run: "java -ea Main"},
	"cpp":           {file: "sandbox_main.cpp", compile: "g++ -std=c++17 sandbox_main.cpp -o test -pthread", run: "./test", native: true},
	"rust":          {file: "sandbox_main.rs", compile: "rustc sandbox_main.rs -o test", run: "./test", native: true},
	"swift":         {file: "sandbox_main.swift", compile: "swiftc sandbox_main.swift -o test.out", run: "./test.out", native: true},
	"D_ut":          {file: "sandbox_main.d", compile: "dmd sandbox_main.d -unittest -of=test", run: "./test", native: true},
}

// Request is a job, read from the body of /run_code. A compiled language runs in its one step.
type Request struct{ Job api.Job }

type requestForm struct {
	Code           *string            `json:"code"`
	Language       string             `json:"language"`
	Stdin          api.Data           `json:"stdin"`
	CompileTimeout api.Duration       `json:"compile_timeout"`
	RunTimeout     api.Duration       `json:"run_timeout"`
	MemoryLimitMB  float64            `json:"memory_limit_MB"`
	Files          map[string]*string `json:"files"`
	FetchFiles     []string           `json:"fetch_files"`
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom]. Unknown keys are ignored, as SandboxFusion does.
func (r *Request) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	var form requestForm
	if err := json.Unmarshal(text, &form); err != nil {
		return err
	}
	if r.Job, err = form.job(); err != nil {
		return err
	}
	return r.Job.Validate()
}

func (f requestForm) job() (job api.Job, _ error) {
	const defaultTimeout, leastMB, mostMB = api.Duration(10e9), 16, 1 << 30
	lang, known := languages[f.Language]
	switch {
	case f.Code == nil:
		return job, errors.New("code: missing")
	case !known:
		return job, fmt.Errorf("language %.40q: want one of %s", f.Language, strings.Join(slices.Sorted(maps.Keys(languages)), ", "))
	case f.Language == "php" && !strings.Contains(*f.Code, "<?php"):
		*f.Code = "<?php\n" + *f.Code
	}

	job.Files = map[string]api.File{}
	for name, text := range f.Files {
		if text == nil || strings.Contains(name, "IGNORE_THIS_FILE") {
			continue
		}
		data, err := base64.StdEncoding.DecodeString(*text) // which, unlike JSON's own, skips line breaks
		if err != nil {
			return job, fmt.Errorf("files: %.80q: %w", name, err)
		}
		job.Files[name] = api.File{Data: data, Mode: 0o644}
	}
	job.Files[lang.file] = api.File{Data: []byte(*f.Code), Mode: 0o644}
	for _, name := range f.FetchFiles {
		job.Collect = append(job.Collect, api.Collect{Path: name})
	}

	// The caller compares the output, so none of it may be lost.
	run := api.Command{Cmd: strings.Fields(lang.run), Stdin: api.Stdin{Data: f.Stdin}, RegularFiles: true}
	run.Timeout, run.MaxOutput = cmp.Or(f.RunTimeout, defaultTimeout), api.MaxCaptureBytes
	if f.MemoryLimitMB > 0 {
		if run.Memory = api.Size(min(max(f.MemoryLimitMB, leastMB), mostMB)) << 20; lang.native {
			run.Stack = run.Memory
		}
	}
	if job.Command = run; lang.compile != "" {
		job.Command = api.Command{Cmd: strings.Fields(lang.compile)}
		job.Timeout, job.Steps = cmp.Or(f.CompileTimeout, defaultTimeout), []api.Step{{Command: run}}
	}
	return job, nil
}
