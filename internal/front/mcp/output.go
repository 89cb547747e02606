package mcp

import (
	"fmt"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxOutput is how many bytes of a stream or a file one result shows.
	maxOutput = 24 << 10
	// headSize is how many of them are from its start, as [demux.Both] has it.
	headSize = maxOutput - maxOutput/2
)

func text(format string, args ...any) sdk.Content {
	return &sdk.TextContent{Text: fmt.Sprintf(format, args...)}
}

// clip shows data, without its middle if it is too long.
func clip(data []byte, advice string) string {
	if len(data) <= maxOutput {
		return printable(data)
	}
	return splice(data[:headSize], data[len(data)-maxOutput/2:], int64(len(data)-maxOutput), advice)
}

// show is clip, for what a capture of maxOutput has kept and dropped.
func show(kept []byte, dropped int64, advice string) string {
	if dropped == 0 || len(kept) < headSize {
		return printable(kept)
	}
	return splice(kept[:headSize], kept[headSize:], dropped, advice)
}

// splice joins two ends with a note of what is missing. The parts of a
// character that the cut has split count as missing.
func splice(head, tail []byte, dropped int64, advice string) string {
	for back := 1; back < utf8.UTFMax && back <= len(head); back++ {
		if last := head[len(head)-back:]; !utf8.FullRune(last) {
			head, dropped = head[:len(head)-back], dropped+int64(back)
			break
		}
	}
	for skipped := 1; skipped < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); skipped++ {
		tail, dropped = tail[1:], dropped+1
	}
	return fmt.Sprintf("%s\n[%d bytes cut here. %s]\n%s", printable(head), dropped, advice, printable(tail))
}

// printable writes a NUL, or a byte that is not UTF-8, as \xNN. Where that
// would be mostly noise, it says so instead.
func printable(data []byte) string {
	shown, ok := escape(data)
	if !ok {
		return fmt.Sprintf("[%d bytes of binary data. Look at such data through od, strings or iconv.]", len(data))
	}
	return shown
}

// escape reports false for binary data: more than a few bytes, and a tenth of
// them all, need an escape.
func escape(data []byte) (string, bool) {
	var b strings.Builder
	escaped := 0
	for rest := data; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r == 0 || r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&b, `\x%02x`, rest[0])
			escaped++
		} else {
			b.Write(rest[:size])
		}
		rest = rest[size:]
	}
	return b.String(), escaped <= max(32, len(data)/10)
}

// withFooter puts a line in brackets after output.
func withFooter(output, format string, args ...any) sdk.Content {
	return text("%s[%s]", endLine(output), fmt.Sprintf(format, args...))
}

func endLine(output string) string {
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return output
}
