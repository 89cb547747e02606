package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/script"
)

func toolCall(ctx context.Context, b *bench) ([]line, error) {
	p, err := b.pool(ctx, 1, container.StorageMemory)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	n := b.size(1000, 10)
	// The time from one call to the next is one whole round trip.
	calls := func(language script.Language, source string) turn {
		return func() (gaps samples, _ error) {
			var last time.Time
			res, err := script.Run(ctx, p, script.Script{Language: language, Source: source, Input: n + 1, Tools: map[string]script.Tool{
				"echo": func(_ context.Context, args json.RawMessage) (any, error) {
					now := time.Now()
					if !last.IsZero() {
						gaps = append(gaps, now.Sub(last).Seconds())
					}
					last = now
					return args, nil
				},
			}})
			return gaps, expect("true")(string(res.Value), err)
		}
	}
	times, err := interleave(b.size(5, 1),
		timed(n, func() error { return p.Ping(ctx) }),
		calls(script.Python, `def main(n): return all(call_tool("echo", i) == i for i in range(n))`),
		calls(script.JavaScript, `for (let i = 0; i < input; i++) if (await callTool("echo", i) !== i) return false; return true`))
	if err != nil {
		return nil, err
	}
	const floor = "an empty round trip on the stream"
	return []line{
		overhead("a tool call from Python", times[1], floor, times[0], 500*time.Microsecond),
		overhead("a tool call from node", times[2], floor, times[0], 500*time.Microsecond),
	}, nil
}
