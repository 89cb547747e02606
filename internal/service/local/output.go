package local

import (
	"cmp"
	"io"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/spool"
)

// output takes the streams that one command captures into its result: as they
// are, or by way of a spool.
type output struct {
	spool          *spool.Spool  // may be nil
	stdout, stderr *spool.Buffer // set for a stream that goes straight there
	size           int64         // of both, once they are described
}

// newOutput sends cmd's streams to the spool if they can be large. Smaller ones
// are left to the guest, which drops a flood before it crosses to the host.
func newOutput(s *spool.Spool, cmd *container.Cmd) *output {
	o := &output{spool: s}
	divert := func(to *io.Writer) (b *spool.Buffer) {
		if s != nil && *to == nil && cmd.MaxOutput > wire.MaxCap {
			b = s.NewCapture(int64(cmd.MaxOutput), cmd.Keep)
			*to = b
		}
		return b
	}
	o.stdout, o.stderr = divert(&cmd.Stdout), divert(&cmd.Stderr)
	return o
}

// describe takes what a call of Exec has returned. Its error has a kind.
func (o *output) describe(res container.Result, err error) (api.ExecResult, error) {
	if err != nil {
		return api.ExecResult{}, classify(err)
	}
	stdout, stdoutErr := o.take(o.stdout, &res.Stdout, &res.StdoutDropped)
	stderr, stderrErr := o.take(o.stderr, &res.Stderr, &res.StderrDropped)
	exit := api.Verdict(res)
	err = cmp.Or(stdoutErr, stderrErr, standIn(stdout, &exit.Stdout, &exit.StdoutBase64), standIn(stderr, &exit.Stderr, &exit.StderrBase64))
	if err != nil {
		return api.ExecResult{}, classify(err)
	}
	result := api.ExecResult{Outcome: exit, StdoutDropped: res.StdoutDropped, StderrDropped: res.StderrDropped}
	if res.Process != nil {
		result.Process, result.ExitCode = new(describeProcess(*res.Process)), -1
	}
	return result, nil
}

// take returns the buffer that has a stream, or nil if it stays in data.
func (o *output) take(diverted *spool.Buffer, data *[]byte, dropped *int64) (held *spool.Buffer, err error) {
	o.size += int64(len(*data))
	switch {
	case diverted != nil:
		held, *dropped = diverted, diverted.Dropped()
		o.size += diverted.Len()
	case !o.spool.Fits(len(*data)):
		held, err = o.spool.Hold(*data)
		*data = nil
	}
	return held, err
}

// standIn sets the two fields that an [api.Exit] has for a stream, if b holds that.
func standIn(b *spool.Buffer, text *string, exact *[]byte) error {
	if b == nil || b.Len() == 0 {
		return nil
	}
	isText, err := b.IsUTF8()
	if *text = b.AsText(); !isText {
		*exact = b.AsBytes()
	}
	return err
}
