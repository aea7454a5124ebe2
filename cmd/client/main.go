// Command client builds bin/highwater, the command-line client.
package main

import (
	"os"

	"highwater/internal/clientcmd"
	"highwater/internal/cmdline"
)

func main() {
	os.Exit(cmdline.Main(clientcmd.App(), os.Args))
}
