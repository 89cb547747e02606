package server

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/warmpool/warmpool/internal/service/api"
)

// oneRange is the form of a Range header that is honoured. RFC 9110 lets a server
// ignore the others, and send the whole file.
var oneRange = regexp.MustCompile(`^(?i:bytes)=(?:(\d{1,18})-(\d{1,18})?|-(\d{1,18}))$`)

// parseRange returns the part of a file that a header asks for. With ok, a length of
// zero or less means that the file has no such part.
func parseRange(header string, size int64) (offset, length int64, ok bool) {
	parts := oneRange.FindStringSubmatch(header)
	if parts == nil {
		return 0, 0, false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(parts[i], 10, 64) // 18 digits fit
		return n
	}
	switch offset = number(1); {
	case parts[3] != "":
		length = min(number(3), size)
		return size - length, length, true
	case parts[2] == "":
		return offset, size - offset, true
	}
	return offset, min(number(2)+1, size) - offset, number(2) >= offset
}

// readFile answers [api.OpReadFile], with the part that a Range header names.
func readFile(c *call, from api.Sandbox, in api.ReadFileArgs) error {
	status, header := http.StatusOK, c.w.Header()
	header.Set("Accept-Ranges", "bytes")
	// No answer has a validator, so an If-Range cannot match.
	if asked := c.r.Header.Get("Range"); asked != "" && c.r.Header.Get("If-Range") == "" && !c.accepts(api.MediaFrames) {
		if in.Offset != 0 || in.Length != 0 {
			return invalid(api.ErrBadRequest, "give a Range header, or offset and length, but not both")
		}
		info, err := api.OpStat.Call(c.ctx(), from, in.Path)
		if err != nil {
			return err
		}
		if offset, length, ok := parseRange(asked, info.Size); ok && info.Type == "file" && length <= 0 {
			header.Set("Content-Range", fmt.Sprint("bytes */", info.Size))
			return invalid(api.ErrRange, "the file has %d bytes", info.Size)
		} else if ok && info.Type == "file" {
			status, in.Offset, in.Length = http.StatusPartialContent, offset, length
			header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", offset, offset+length-1, info.Size))
			header.Set("Content-Length", fmt.Sprint(length)) // so a file that has shrunk since breaks the answer
		}
	}
	err := c.download(status, api.MediaBytes, func(w io.Writer) error {
		in.To = w
		return api.OpReadFile.Call(c.ctx(), from, in)
	})
	if c.status == 0 {
		header.Del("Content-Range")
	}
	return err
}
