package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/warmpool/warmpool/container"
	"github.com/warmpool/warmpool/internal/service/api"
)

// earlierResult is a verdict that a result file held when it was opened.
type earlierResult struct {
	hash    jobHash
	number  int   // its id, if that is a whole number
	at      span  // without the newline
	skip    int32 // in the first result of a hash: so many are known to be claimed
	status  uint8 // an index of verdicts
	claimed bool
}

var verdicts = []container.Status{container.StatusOK, container.StatusFailed, container.StatusTimeout, container.StatusOOM, container.StatusWrong}

// earlierResults is searched by hash, once sorted. It is a slice because a map
// would take several times the memory.
type earlierResults []earlierResult

// contents is what a result file held when it was opened.
type contents struct {
	earlier   earlierResults
	settings  []settings // the different ones among them
	unchecked int        // so many have none
	untidy    bool       // there is more than whole lines of verdicts
}

// recordedSettings are a result's settings as they are written.
type recordedSettings struct{ json, imageID string }

// readEarlier lists the verdicts in the file's order. It refuses what batch did
// not write, so a mistyped name costs no file.
func readEarlier(r io.Reader) (c contents, _ error) {
	in := bufio.NewReaderSize(r, bufferSize)
	seen := map[recordedSettings]bool{}
	for number, offset := 1, int64(0); ; number++ {
		line, err := in.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return contents{}, err
		}
		if len(line) == 0 {
			return c, nil
		}
		text, whole := bytes.CutSuffix(line, []byte("\n"))
		at := span{offset, int64(len(text))}
		offset += int64(len(line))
		if len(bytes.TrimSpace(text)) == 0 || (!whole && isTorn(text)) {
			c.untidy = true
			continue
		}
		result, recorded, err := parseEarlier(text)
		if err == nil && result != nil {
			result.at = at
			c.earlier = append(c.earlier, *result)
			err = c.addSettings(recorded, seen)
		}
		if err != nil {
			return contents{}, fmt.Errorf("line %d: %w", number, err)
		}
		c.untidy = c.untidy || !whole || result == nil
	}
}

func (c *contents) addSettings(recorded recordedSettings, seen map[recordedSettings]bool) error {
	if recorded.json == "" {
		c.unchecked++
	} else if !seen[recorded] {
		var s settings
		if err := json.Unmarshal([]byte(recorded.json), &s); err != nil {
			return errNotResult
		}
		s.ImageID, seen[recorded] = recorded.imageID, true
		c.settings = append(c.settings, s)
	}
	return nil
}

// isTorn recognises the start of a result, or the zeros that a power cut leaves.
func isTorn(text jsontext.Value) bool {
	return (text[0] == '{' || text[0] == 0) && !text.IsValid()
}

var errNotResult = errors.New("not a result of warmpool batch")

// parseEarlier returns nil for a result that is no verdict.
func parseEarlier(text []byte) (_ *earlierResult, none recordedSettings, _ error) {
	var line struct {
		V        int              `json:"v"`
		ID       jsontext.Value   `json:"id"`
		Status   container.Status `json:"status"`
		JobHash  string           `json:"job_hash"`
		ImageID  string           `json:"image_id"`
		Settings jsontext.Value   `json:"settings"`
	}
	switch err := json.Unmarshal(text, &line); {
	case err != nil || line.V == 0:
		return nil, none, errNotResult
	case line.V != api.Version:
		return nil, none, fmt.Errorf("a result of version %d, and this warmpool reads version %d", line.V, api.Version)
	case line.Status == api.StatusError:
		return nil, none, nil
	}
	hash, err := hex.DecodeString(line.JobHash)
	status := slices.Index(verdicts, line.Status)
	if err != nil || len(hash) != len(jobHash{}) || status < 0 || line.ID == nil {
		return nil, none, errNotResult
	}
	number, _ := strconv.Atoi(string(line.ID))
	return &earlierResult{hash: jobHash(hash), number: number, status: uint8(status)}, recordedSettings{string(line.Settings), line.ImageID}, nil
}

func (e *earlierResult) compare(hash jobHash, number int) int {
	return cmp.Or(bytes.Compare(e.hash[:], hash[:]), cmp.Compare(e.number, number))
}

func (r earlierResults) sort() {
	slices.SortFunc(r, func(a, b earlierResult) int { return a.compare(b.hash, b.number) })
}

// exact returns the unclaimed result with this hash and id, or nil.
func (r earlierResults) exact(hash jobHash, number int) *earlierResult {
	i := sort.Search(len(r), func(i int) bool { return r[i].compare(hash, number) >= 0 })
	if i == len(r) || r[i].compare(hash, number) != 0 || r[i].claimed {
		return nil
	}
	return &r[i]
}

// any returns an unclaimed result with this hash, or nil.
func (r earlierResults) any(hash jobHash) *earlierResult {
	first := sort.Search(len(r), func(i int) bool { return bytes.Compare(r[i].hash[:], hash[:]) >= 0 })
	if first == len(r) || r[first].hash != hash {
		return nil
	}
	for i := first + int(r[first].skip); i < len(r) && r[i].hash == hash; i++ {
		if !r[i].claimed {
			return &r[i]
		}
		r[first].skip++
	}
	return nil
}

func (r earlierResults) unclaimed() []span {
	var spans []span
	for _, e := range r {
		if !e.claimed {
			spans = append(spans, e.at)
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.Offset, b.Offset) })
	return spans
}

// withID returns a result's line with another id, and all else as it was.
func withID(line []byte, id jsontext.Value) ([]byte, error) {
	dec := jsontext.NewDecoder(bytes.NewReader(line))
	_, err := dec.ReadToken() // {
	for err == nil {
		var value jsontext.Value
		if _, err = dec.ReadToken(); err != nil { // a key
			break
		}
		if value, err = dec.ReadValue(); err == nil && dec.StackPointer() == "/id" {
			end := int(dec.InputOffset())
			return slices.Concat(line[:end-len(value)], id, line[end:]), nil
		}
	}
	return nil, fmt.Errorf("renumber a result: %w", err)
}
