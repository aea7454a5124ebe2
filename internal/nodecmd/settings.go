package nodecmd

import (
	"bufio"
	"encoding/json"
	"fmt"

	"github.com/urfave/cli/v2"

	"highwater/internal/settings"
)

func settingsCommand() *cli.Command {
	return &cli.Command{
		Name:  "settings",
		Usage: "List the settings of nodes and topics, with their defaults and ranges",
		Description: `The text is a configuration file in which every line is a comment.

Example:
  highwater-node settings > highwater.conf`,
		Flags:  []cli.Flag{formatFlag()},
		Before: noArguments,
		Action: listSettings,
	}
}

func listSettings(c *cli.Context) error {
	asJSON, err := isJSON(c.String("format"))
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(c.App.Writer).Encode(map[string][]settings.Reference{
			"node": settings.NodeReference(), "topic": settings.TopicReference(),
		})
	}
	w := bufio.NewWriter(c.App.Writer)
	for _, s := range settings.NodeReference() {
		fmt.Fprintf(w, "# %s\n# Takes %s.\n#%s=%s\n\n", s.Doc, s.Allowed, s.Key, s.Default)
	}
	for _, s := range settings.TopicReference() {
		fmt.Fprintf(w, "# %s\n# Takes %s. A topic overrides it with %s.\n#%s=%s\n\n", s.Doc, s.Allowed, s.Key, s.NodeKey, s.Default)
	}
	return w.Flush()
}
