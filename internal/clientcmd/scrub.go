package clientcmd

import "github.com/urfave/cli/v2"

func scrubCommands() []*cli.Command { return nil }
