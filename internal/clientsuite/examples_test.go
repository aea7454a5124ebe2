package clientsuite

import (
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	modules, err := filepath.Abs("drivers/javascript/node_modules")
	if err != nil {
		t.Fatal(err)
	}
	for language, example := range map[string]client{
		"go":         {name: "Go", probe: []string{"go", "version"}, command: []string{"go", "run", "./docs/examples/go"}},
		"python":     {name: confluentKafka.name, probe: confluentKafka.probe, command: python("docs/examples/python/example.py")},
		"javascript": {name: kafkaJS.name, probe: kafkaJS.probe, command: []string{"node", "docs/examples/javascript/example.js"}},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			example.require(t)
			brokers := strings.Join(testcluster.Start(t).Brokers(), ",")
			// The second run finds the topic there, and resumes after the first run's record.
			for _, offset := range []string{"0", "1"} {
				cmd := testcluster.Command(example.command[0], example.command[1:]...)
				cmd.Dir = testcluster.Root(t)
				cmd.Env = append(cmd.Env, "HIGHWATER_BROKERS="+brokers, "NODE_PATH="+modules)
				result := testcluster.Run(t, cmd)
				if want := "offset " + offset + ": 1001 Mouse,23.05\n"; result.ExitCode != 0 || result.Stdout != want {
					t.Fatalf("want %q, got %v", want, result)
				}
			}
		})
	}
}
