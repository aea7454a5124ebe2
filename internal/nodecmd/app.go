package nodecmd

import (
	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
)

const program = "highwater-node"

// App returns the highwater-node program, for cmdline.Main.
func App() *cli.App {
	return &cli.App{
		Name:  program,
		Usage: "Run a node of Highwater, a replicated log that speaks the Kafka protocol",
		Description: `Example, a cluster of three on this machine:
  highwater-node dev`,
		Commands: []*cli.Command{devCommand(), runCommand(), certsCommand(), inspectCommand(), verifyCommand(), recoverCommand(), settingsCommand()},
		// A setting's value may be a list.
		DisableSliceFlagSeparator: true,
	}
}

func noArguments(c *cli.Context) error {
	if c.NArg() > 0 {
		return cmdline.Usagef("%s takes no arguments, but got %q", c.Command.Name, c.Args().First())
	}
	return nil
}

func formatFlag() cli.Flag {
	return &cli.StringFlag{Name: "format", Value: "text", Usage: "print in this `FORMAT`: text or json"}
}

func isJSON(format string) (bool, error) {
	if format != "text" && format != "json" {
		return false, cmdline.Usagef("%q is not a format; use text or json", format)
	}
	return format == "json", nil
}
