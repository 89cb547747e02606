// Command warmpool runs commands in warm, hardened containers.
package main

import (
	"os"

	"github.com/warmpool/warmpool/internal/front/cli"
)

func main() { os.Exit(cli.Main()) }
