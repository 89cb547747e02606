package script_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/warmpool/warmpool/pool"
	"github.com/warmpool/warmpool/script"
)

func ExampleRun() {
	ctx := context.Background()
	p, err := pool.New(ctx, pool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	res, err := script.Run(ctx, p, script.Script{
		Language: script.Python,
		Source:   "def main(words): return [call_tool('shout', word) for word in words]",
		Input:    []string{"warm", "pool"},
		Tools: map[string]script.Tool{
			"shout": func(_ context.Context, args json.RawMessage) (any, error) {
				var word string
				err := json.Unmarshal(args, &word)
				return strings.ToUpper(word), err
			},
		},
	})
	fmt.Println(string(res.Value), err) // ["WARM","POOL"] <nil>
}
