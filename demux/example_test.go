package demux_test

import (
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/warmpool/warmpool/demux"
)

func ExampleNewReader() {
	stream := strings.NewReader("" +
		"\x01\x00\x00\x00\x00\x00\x00\x03one" +
		"\x02\x00\x00\x00\x00\x00\x00\x04oops" +
		"\x01\x00\x00\x00\x00\x00\x00\x04 two")

	var stderr strings.Builder
	stdout, err := io.ReadAll(demux.NewReader(stream, &stderr))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("stdout %q, stderr %q\n", stdout, stderr.String())
	// Output: stdout "one two", stderr "oops"
}

func ExampleNewCapture() {
	for _, keep := range []demux.Keep{demux.Head, demux.Tail, demux.Both} {
		c := demux.NewCapture(5, keep)
		fmt.Fprint(c, "0123456789ab")
		fmt.Printf("%v: %s, %d dropped\n", keep, c.Bytes(), c.Dropped())
	}
	// Output:
	// head: 01234, 7 dropped
	// tail: 789ab, 7 dropped
	// both: 012ab, 7 dropped
}
