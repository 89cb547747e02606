package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

var jupyterVenv = tool("venv", "testdata/jupyter/requirements.txt")

// cellOutcome is what a cell must have in common with Jupyter's.
type cellOutcome struct {
	Stdout, Stderr, Exception string
	Results                   []map[string]any
}

func outcomeOf(t *testing.T, res container.CellResult) cellOutcome {
	outcome := cellOutcome{Stdout: string(res.Stdout), Stderr: string(res.Stderr), Results: make([]map[string]any, len(res.Results))}
	for i, display := range res.Results {
		line, err := api.Line(api.Display(display))
		check(t, err)
		check(t, json.Unmarshal(line, &outcome.Results[i]))
	}
	if res.Exception != nil {
		outcome.Exception = res.Exception.Name
	}
	return outcome
}

func TestCellsEndAsInJupyter(t *testing.T) {
	notOnCluster(t, sameOnEveryEngine)
	t.Parallel()
	cells := strings.Split(readHostFile(t, "testdata/jupyter/cells.txt"), "\n----\n")[1:]
	var input strings.Builder
	for _, code := range cells {
		check(t, json.NewEncoder(&input).Encode(code))
	}
	kernel := exec.Command(filepath.Join(jupyterVenv(t), "bin", "python"), "testdata/jupyter/kernel.py")
	kernel.Env = append(os.Environ(), "HOME="+t.TempDir())
	printed, _ := cliOutput(t, kernel, input.String(), 0)
	want := make([]cellOutcome, len(cells))
	for i, answers := 0, json.NewDecoder(strings.NewReader(printed)); i < len(cells); i++ {
		check(t, answers.Decode(&want[i]))
	}

	for _, spec := range []container.Spec{{}, {Preload: "python:logging"}, pythonSpec(t, "3.14", ""), pythonSpec(t, "3.8", "python")} {
		lease := newLease(t, spec)
		for i, code := range cells {
			res := runCell(t, lease, code)
			if got := outcomeOf(t, res); !reflect.DeepEqual(got, want[i]) || res.Forked != (spec.Preload != "") {
				t.Errorf("%s\nwith %s, forked %t: %+v\nin Jupyter: %+v", code, fmt.Sprint(spec.Env["PATH"], spec.Preload), res.Forked, got, want[i])
			}
		}
	}
}
