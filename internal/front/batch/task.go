package batch

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/internal/service/api"
)

// task is a record, parsed.
type task struct {
	seq  int // its position among the jobs, from 0
	line int
	job  api.Job
	hash jobHash
	// number is the job's id if it has none of its own, and otherwise 0.
	number int
	// invalid says why the job cannot run.
	invalid error
}

// jobHash identifies a job by its content.
type jobHash [16]byte

// newTask parses rec, and rearranges its text.
func newTask(seq int, rec record) task {
	t := task{seq: seq, line: rec.line}
	if rec.tooLong {
		t.invalid = &api.Error{Kind: api.KindInvalid, Err: fmt.Errorf("the job is longer than the limit of %d MiB; mount large files with -v", api.MaxJobBytes>>20)}
	} else if t.job, t.invalid = api.ParseJob(rec.text); t.invalid == nil {
		t.hash, t.invalid = hashJob(rec.text)
	}
	if t.job.ID == nil {
		t.number = rec.number
		t.job.ID = numberID(rec.number)
	}
	return t
}

// hashJob ignores spacing, escapes and the order of keys. It works on the
// text and not on the parsed job, so that new keys or defaults in a later
// release leave the hashes in old result files valid.
func hashJob(text jsontext.Value) (jobHash, error) {
	err := text.Format(jsontext.ReorderRawObjects(true))
	sum := sha256.Sum256(text)
	return jobHash(sum[:]), err
}

func numberID(n int) jsontext.Value { return strconv.AppendInt(nil, int64(n), 10) }
