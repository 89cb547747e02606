package api

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
)

func items(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func keys(n int) string {
	text := []byte("{")
	for i := range n {
		text = append(strconv.AppendInt(append(text, `"k`...), int64(i), 36), `":"",`...)
	}
	return string(text[:len(text)-1]) + "}"
}

func TestTooManyEntriesAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	const over = 1_000_001
	manyKeys := keys(over)
	for rest, want := range map[string]string{
		`"steps":` + items(over, "{}"):                             "steps: there are more than the limit of 10000",
		`"steps":` + items(101, `{"cmd":`+items(10_000, `""`)+`}`): "steps: there are more than the limit of 1000000",
		`"collect":` + items(over, `""`):                           "collect: there are more",
		`"files":` + manyKeys:                                      "files: there are more",
		`"env":` + manyKeys:                                        "env: there are more",
		`"meta":` + manyKeys:                                       "meta: there are more",
	} {
		text := []byte(`{"id":7,"cmd":"x",` + rest + "}")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		job, err := ParseJob(text)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), want) || KindOf(err) != KindInvalid || string(job.ID) != "7" {
			t.Errorf("%.20s: got %v for the id %s, want %s", rest, err, job.ID, want)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 6*uint64(len(text)) {
			t.Errorf("%.20s: %d bytes of text took %d of memory", rest, len(text), used)
		}
	}
}

func TestJobAtTheLimitsAndLongMetaAreRead(t *testing.T) {
	job := mustParse(t, `{"cmd":"x","steps":`+items(MaxSteps, `{"cmd":"y"}`)+`,"meta":`+items(1_000_001, `{"k":0}`)+`}`)
	if len(job.Steps) != MaxSteps || len(job.Meta) < 8_000_000 {
		t.Errorf("got %d steps and %d bytes of meta", len(job.Steps), len(job.Meta))
	}
}
