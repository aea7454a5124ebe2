// Command node is highwater-node, the Highwater server.
package main

import (
	"os"

	"highwater/internal/cmdline"
	"highwater/internal/nodecmd"
)

func main() { os.Exit(cmdline.Main(nodecmd.App(), os.Args)) }
