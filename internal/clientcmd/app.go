package clientcmd

import (
	"github.com/urfave/cli/v2"
)

// App returns the highwater program, to be run by cmdline.Main.
func App() *cli.App {
	return &cli.App{
		Name:      "highwater",
		Usage:     "Produce to, consume from and manage a Highwater cluster",
		UsageText: "highwater COMMAND [ARGUMENTS] [FLAGS]",
		Description: examples(
			"highwater topic create orders --partitions 3",
			"echo hello | highwater produce orders",
			"highwater consume orders --until-end",
			"highwater topic describe orders",
		),
		// Values of --set and --header may hold commas.
		DisableSliceFlagSeparator: true,
		Commands: append([]*cli.Command{
			topicCommand(),
			produceCommand(),
			consumeCommand(),
			groupCommand(),
			transactionCommand(),
			quotaCommand(),
			clusterCommand(),
			userCommand(),
			aclCommand(),
			benchCommand(),
			profileCommand(),
		}, backupCommands()...),
	}
}
