package clientcmd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"highwater/internal/access"
)

// withValues returns the context of a command that was given the texts for each flag that takes a list.
func withValues(t *testing.T, texts ...string) (c *cli.Context) {
	app := &cli.App{
		HideHelp: true, DisableSliceFlagSeparator: true,
		Flags:  []cli.Flag{&cli.StringFlag{Name: "to"}},
		Action: func(parsed *cli.Context) error { c = parsed; return nil },
	}
	args := []string{"highwater", "--to=" + strings.Join(texts, ",")}
	for _, name := range []string{"partition", "set", "operation"} {
		app.Flags = append(app.Flags, repeatableFlag(name, ""))
		for _, text := range texts {
			args = append(args, "--"+name+"="+text)
		}
	}
	if err := app.Run(args); err != nil {
		t.Fatal(err)
	}
	return c
}

func printEach[T any](values []T) (texts []string) {
	for _, v := range values {
		texts = append(texts, fmt.Sprint(v))
	}
	return texts
}

func FuzzLists(f *testing.F) {
	for _, text := range []string{"4, 2,+3", "1,01", "2147483648", "", " key=a=b,c ", "=v", "read,DESCRIBE_CONFIGS,All"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, items := withValues(t, text), strings.Count(text, ",")+1

		ids, err := partitionList(c)
		if err == nil {
			again, err := partitionList(withValues(t, printEach(ids)...))
			if err != nil || !slices.Equal(again, ids) || ids[0] < 0 || !slices.IsSorted(ids) {
				t.Errorf("%q gives the partitions %v, and those give %v, %v", text, ids, again, err)
			}
		}
		// --to takes the same numbers, but none twice.
		nodes, err := moveTarget(c)
		if (err == nil) != (len(ids) == items) || err == nil && !slices.Equal(printEach(slices.Sorted(slices.Values(nodes))), printEach(ids)) {
			t.Errorf("%q gives the partitions %v, but the nodes %v, %v", text, ids, nodes, err)
		}

		all, err := pairs(c, "set")
		if at := strings.Index(text, "="); (err == nil) != (at > 0) || err == nil && !slices.Equal(all, []pair{{text[:at], text[at+1:]}}) {
			t.Errorf("%q gives the pairs %q, %v", text, all, err)
		}

		for _, kind := range []access.ResourceType{access.TopicType, access.GroupType, access.ClusterType, access.TransactionalIDType} {
			operations, err := namedOperations(c, kind)
			if err != nil {
				continue
			}
			senseless := func(op access.Operation) bool { return op != access.All && !slices.Contains(kind.Operations(), op) }
			again, err := namedOperations(withValues(t, printEach(operations)...), kind)
			if err != nil || !slices.Equal(again, operations) || len(operations) != items || slices.ContainsFunc(operations, senseless) {
				t.Errorf("%q gives %v for a %s, and those give %v, %v", text, operations, kind, again, err)
			}
		}
	})
}
