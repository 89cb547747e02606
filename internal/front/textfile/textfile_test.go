package textfile

import (
	"io"
	"strings"
	"testing"
)

func TestAFileIsDecodedByItsByteOrderMarkOrRefusedByName(t *testing.T) {
	for file, want := range map[string]string{
		"":                              "",
		"a":                             "a",
		"caf\xe9":                       "caf\xe9", // for its reader to refuse
		"\xef\xbb\xbfé=1":               "é=1",
		"\xff\xfe\xe9\x00=\x001\x00":    "é=1",
		"\xfe\xff\x00\xe9\x00=\x001":    "é=1",
		"a\x00=\x001\x00":               "UTF-16 with no byte-order mark",
		"\x00a\x00=\x001":               "UTF-16 with no byte-order mark",
		"\xff\xfe\x00\x00a\x00\x00\x00": "UTF-32",
		"PK\x03\x04":                    "a zip archive",
	} {
		r, err := AsUTF8(strings.NewReader(file))
		if err != nil {
			if len(want) < 5 || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: %v", file, err)
			}
		} else if got, err := io.ReadAll(r); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
}
