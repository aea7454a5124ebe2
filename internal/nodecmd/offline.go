package nodecmd

import (
	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/internal/inspect"
)

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:      "inspect",
		Usage:     "Print the entries of a segment file or a partition's directory",
		ArgsUsage: "PATH",
		Description: `It reads the files and changes nothing. No node has to run.

Example:
  highwater-node inspect data/1/orders-0 --records`,
		Flags: []cli.Flag{formatFlag(), &cli.BoolFlag{Name: "records", Usage: "print each batch's records too"}},
		Action: func(c *cli.Context) error {
			path, options, err := offlineArguments(c)
			if err != nil {
				return err
			}
			return inspect.Inspect(c.App.Writer, path, options)
		},
	}
}

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "Check every checksum in a stopped node's data directory",
		ArgsUsage: "DIR",
		Description: `It changes nothing, and exits with 1 if it finds damage.

Example:
  highwater-node verify data/1`,
		Flags: []cli.Flag{formatFlag()},
		Action: func(c *cli.Context) error {
			dir, options, err := offlineArguments(c)
			if err != nil {
				return err
			}
			return inspect.Verify(c.App.Writer, dir, options)
		},
	}
}

func offlineArguments(c *cli.Context) (string, inspect.Options, error) {
	if c.NArg() != 1 {
		return "", inspect.Options{}, cmdline.Usagef("%s takes one %s", c.Command.Name, c.Command.ArgsUsage)
	}
	asJSON, err := isJSON(c.String("format"))
	return c.Args().First(), inspect.Options{JSON: asJSON, Records: c.Bool("records")}, err
}
