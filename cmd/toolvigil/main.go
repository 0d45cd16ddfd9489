// Command toolvigil watches AI agents' tool use for signs of hostile steering.
package main

import (
	"os"

	"github.com/toolvigil/toolvigil/internal/app/cli"
)

func main() {
	os.Exit(cli.Main())
}
