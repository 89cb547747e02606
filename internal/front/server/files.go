package server

import (
	"context"
	"encoding/binary"
	"io"
	"io/fs"
	"net/http"
	"strconv"

	"github.com/warmpool/warmpool/internal/service/api"
)

var (
	pathParam = textParam("path", "A path in the container. A relative one starts at the workdir.",
		`^[^\x00]+$`, "a path, with no NUL").must()
	modeParam = textParam("mode", "The file's mode. By default an existing file keeps its own, and a new one gets 644.",
		`^0?([1-7][0-7]{2}|0[1-7][0-7]|00[1-7])$`, "three octal digits, such as 644, but not 000")
	recursiveParam = flagParam("recursive", "Remove all that is below the path too. A missing path is then no error.")
)

func (s holder) fileRoutes() []route {
	on := func(id, method, path, summary string, h handler, more ...param) route {
		params := append([]param{nameParam, pathParam}, more...)
		return route{id: id, at: method + " " + s.path + path, summary: summary, params: params}.with(h)
	}
	return []route{
		on("readFile", "GET", "/file", "Download a file", s.download(api.MediaBytes, api.Containers.ReadFile)),
		on("writeFile", "PUT", "/file", "Upload a file, and make its parents", upload(api.MediaBytes, func(c *call) error {
			mode, _ := strconv.ParseUint(c.text(modeParam), 8, 9) // 0 if it is absent
			return s.svc.WriteFile(c.ctx(), c.name(), c.text(pathParam), c.body, fs.FileMode(mode))
		}), modeParam),
		on("removeFile", "DELETE", "/file", "Remove a file or a folder", answer(func(c *call) (none, error) {
			return none{}, s.svc.RemoveFile(c.ctx(), c.name(), c.text(pathParam), c.flag(recursiveParam))
		}), recursiveParam),
		on("stat", "GET", "/stat", "Describe a file", answer(func(c *call) (api.FileInfo, error) {
			return s.svc.Stat(c.ctx(), c.name(), c.text(pathParam))
		})),
		on("readDir", "GET", "/dir", "List a folder", answer(func(c *call) (list api.FileList, err error) {
			list.Files, err = s.svc.ReadDir(c.ctx(), c.name(), c.text(pathParam))
			return list, err
		})),
		on("readTar", "GET", "/tar", "Download a folder's contents", s.download(api.MediaTar, api.Containers.ReadTar)),
		on("writeTar", "PUT", "/tar", "Unpack an archive into a folder", upload(api.MediaTar, func(c *call) error {
			return s.svc.WriteTar(c.ctx(), c.name(), c.text(pathParam), c.body)
		})),
	}
}

// upload handles a request whose body do reads as it comes.
func upload(media string, do func(*call) error) handler {
	return func(rt *route) {
		rt.takes, rt.limit = content{media: nil}, maxUpload
		answer(func(c *call) (none, error) { return none{}, do(c) })(rt)
	}
}

// download answers with what read writes. Bare bytes have no place for a late
// failure, which breaks the connection instead; frames carry it.
func (s holder) download(media string, read func(api.Containers, context.Context, string, string, io.Writer) error) handler {
	return func(rt *route) {
		rt.returns = content{media: nil, api.MediaFrames: nil}
		rt.handle = func(c *call) error {
			if !c.r.ProtoAtLeast(1, 1) {
				return invalid(api.ErrBadRequest, "in HTTP/1.0 a broken download looks whole; use HTTP/1.1")
			}
			media, write := media, func(p []byte) error {
				c.begin(http.StatusOK, media)
				return c.write(p)
			}
			stopHeartbeat := func() {}
			if c.accepts(api.MediaFrames) {
				frames := c.newStream(api.MediaFrames, frame(api.StreamStdout, nil))
				media, stopHeartbeat = api.MediaFrames, frames.stopHeartbeat
				write = func(p []byte) error { return frames.write(frame(api.StreamStdout, p)) }
				c.failLate = func(problem *api.Problem) error {
					line, err := api.Line(problem)
					if err != nil {
						return err
					}
					return c.write(frame(api.StreamStderr, line))
				}
			}
			err := read(s.svc, c.ctx(), c.name(), c.text(pathParam), writerFunc(write))
			stopHeartbeat()
			if err == nil {
				c.begin(http.StatusOK, media) // an empty file
			}
			return err
		}
	}
}

func frame(stream byte, p []byte) []byte {
	header := append(make([]byte, 0, 8+len(p)), stream, 0, 0, 0)
	return append(binary.BigEndian.AppendUint32(header, uint32(len(p))), p...)
}
