package packed

import (
	"bytes"
	"testing"
	"testing/fstest"
)

func FuzzOnlyTheStampedExecutableIsReturned(f *testing.F) {
	exe := []byte("executable")
	good, err := Pack(exe, "inputs", "go1.26.0")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	f.Add(good[:len(good)-1])
	f.Add(bytes.Replace(good, []byte(`"v":1`), []byte(`"v":2`), 1))
	f.Add(bytes.Replace(good, []byte(digest(exe)), []byte(digest(nil)), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		fsys := fstest.MapFS{"build": {Data: data}}
		got, err := ReadExecutable(fsys, "build")
		if err != nil {
			if bytes.Equal(data, good) {
				t.Fatal(err)
			}
			return
		}
		stamp, err := ReadStamp(fsys, "build")
		if err != nil || stamp.Version != version || stamp.SHA256 != digest(got) {
			t.Fatalf("returned %q with stamp %+v, error %v", got, stamp, err)
		}
	})
}
