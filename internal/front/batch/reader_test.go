package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

func toUTF16(order binary.ByteOrder, text string) string {
	data, _ := binary.Append(nil, order, utf16.Encode([]rune(text)))
	return string(data)
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

// readAll returns each record as "number:text".
func readAll(in io.Reader, limit int) (records []string, err error) {
	r, err := newReader(in, limit)
	for err == nil {
		var rec record
		if rec, err = r.next(); err == nil {
			records = append(records, fmt.Sprintf("%d:%s", rec.number, rec.text))
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, err
}

const jobA, jobB = `{"cmd":"é😀 \"}],"}`, `{"cmd":["b"]}`

func encodings() map[string]string {
	clean := jobA + "\n" + jobB + "\n"
	return map[string]string{
		"clean":            clean,
		"no final newline": jobA + "\n" + jobB,
		"BOMs":             "\uFEFF" + jobA + "\n\uFEFF" + jobB,
		"CRLF":             jobA + "\r\n" + jobB + "\r\n \r\n",
		"CR":               jobA + "\r" + jobB,
		"UTF-16LE":         toUTF16(binary.LittleEndian, "\uFEFF"+clean),
		"UTF-16BE":         toUTF16(binary.BigEndian, "\uFEFF"+clean),
		"gzip":             gzipped(jobA+"\n") + gzipped(jobB),
		"array":            "[" + jobA + "," + jobB + "]",
		"all at once":      gzipped(toUTF16(binary.LittleEndian, "\uFEFF [\r\n\t"+jobA+",\r\n\t"+jobB+"\r\n]\r\n")),
	}
}

func TestEveryEncodingReadsTheSame(t *testing.T) {
	for name, input := range encodings() {
		if got, err := readAll(strings.NewReader(input), 99); err != nil || !slices.Equal(got, []string{"1:" + jobA, "2:" + jobB}) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
		if n := Count(strings.NewReader(input)); n != 2 {
			t.Errorf("%s: counted %d", name, n)
		}
	}
}

func TestABadRecordSparesItsNeighbours(t *testing.T) {
	long := `{"cmd":"` + strings.Repeat("x", 3*bufferSize) + `"}`
	for input, want := range map[string][]string{
		long + "\n\n" + jobB:          {"1:", "3:" + jobB},
		"[" + long + "," + jobB + "]": {"1:", "2:" + jobB},
		"[\"ls\"]\n" + jobB:           {`1:["ls"]`, "2:" + jobB},
		"[\nnull," + jobB + "]":       {"1:null", "2:" + jobB},
		"{\xff}\n" + jobB:             {"1:{\xff}", "2:" + jobB},
	} {
		if got, err := readAll(strings.NewReader(input), 99); err != nil || !slices.Equal(got, want) {
			t.Errorf("%.30q: %q, %v", input, got, err)
		}
	}
}

func TestInputThatIsCutShortIsAnError(t *testing.T) {
	zipped := gzipped(jobA + "\n" + jobB)
	for input, want := range map[string]string{
		zipped[:len(zipped)-12]:             "unexpected EOF",
		"[\n" + jobA + ",\n":                "line 3: the array of jobs has no closing ]",
		"[\n" + `"steps":[` + jobB + "]}\n": "line 2: the array of jobs cannot be read past item 1",
		"PK\x03\x04":                        "zip archive",
	} {
		if _, err := readAll(strings.NewReader(input), 99); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", input, err, want)
		}
	}
}

func FuzzReaderIgnoresChunking(f *testing.F) {
	for _, input := range encodings() {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole, err := readAll(bytes.NewReader(input), 40)
		bytewise, err2 := readAll(iotest.OneByteReader(bytes.NewReader(input)), 40)
		if !slices.Equal(whole, bytewise) || (err == nil) != (err2 == nil) {
			t.Fatalf("whole: %q, %v\nbytewise: %q, %v", whole, err, bytewise, err2)
		}
	})
}
