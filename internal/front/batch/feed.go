package batch

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/warmpool/warmpool/internal/service/api"
)

// readRecords sends the input's records, and then closes the channel. The
// error is ready by then. It is apart from the feeder because a Read cannot be
// cancelled: this goroutine may outlive the batch, and so touches nothing of it.
func readRecords(ctx context.Context, input io.Reader) (<-chan record, *error) {
	records := make(chan record)
	var failure error
	go func() {
		defer close(records)
		r, err := newReader(input, api.MaxJobBytes)
		for err == nil {
			var rec record
			if rec, err = r.next(); err == nil {
				select {
				case records <- rec:
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			failure = err
		}
	}()
	return records, &failure
}

// feeder starts the jobs of the input that have no earlier result.
//
// A job with no id of its own is known by its line number, which an edit can
// change. If only its twin from another line has a result, the twin either is
// still to come or was this very job. Such a job is put off until the input
// has ended and every job that stayed in place has claimed its own result.
type feeder struct {
	batch *batch
	start func(task)

	putOff table[putOffJob]
	texts  spool
}

type putOffJob struct {
	Seq, Line, Number int64
	Text              span
}

func (f *feeder) feed(ctx context.Context, input io.Reader) error {
	defer f.putOff.close()
	defer f.texts.close()
	records, failure := readRecords(ctx, input)
	for seq := 0; ; seq++ {
		select {
		case <-ctx.Done():
			return nil
		case rec, ok := <-records:
			if !ok {
				f.batch.inputEnded(seq)
				if *failure != nil {
					return &InputError{*failure}
				}
				return f.feedPutOff(ctx)
			}
			if err := f.offer(seq, rec); err != nil {
				return err
			}
		}
	}
}

func (f *feeder) offer(seq int, rec record) error {
	earlier := f.batch.earlier()
	if len(earlier) == 0 {
		f.start(newTask(seq, rec))
		return nil
	}
	text := slices.Clone(rec.text)
	t := newTask(seq, rec)
	match := earlier.any(t.hash)
	if match == nil || t.number == 0 {
		return f.settle(t, match)
	}
	if match = earlier.exact(t.hash, t.number); match != nil {
		return f.settle(t, match)
	}
	at, err := f.texts.add(text)
	if err != nil {
		return err
	}
	return f.putOff.set(f.putOff.length, putOffJob{int64(seq), int64(rec.line), int64(rec.number), at})
}

func (f *feeder) feedPutOff(ctx context.Context) error {
	for i := 0; i < f.putOff.length && ctx.Err() == nil; i++ {
		job, err := f.putOff.get(i)
		if err != nil {
			return err
		}
		text, err := job.Text.read(&f.texts)
		if err != nil {
			return err
		}
		t := newTask(int(job.Seq), record{text: text, line: int(job.Line), number: int(job.Number)})
		if err := f.settle(t, f.batch.earlier().any(t.hash)); err != nil {
			return err
		}
	}
	return nil
}

func (f *feeder) settle(t task, match *earlierResult) error {
	if match == nil || t.invalid != nil {
		f.start(t)
		return nil
	}
	return f.batch.adopt(t, match)
}
