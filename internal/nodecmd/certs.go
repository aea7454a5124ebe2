package nodecmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/internal/pki"
	"highwater/internal/units"
)

func certsCommand() *cli.Command {
	replace := func() cli.Flag {
		return &cli.BoolFlag{Name: "replace", Usage: "overwrite the certificate and key of that name with new ones"}
	}
	validFor := func(initial string) cli.Flag {
		return &cli.StringFlag{Name: "valid-for", DefaultText: initial, Usage: "the `DURATION` until it expires"}
	}
	flags := func(more ...cli.Flag) []cli.Flag {
		return append([]cli.Flag{&cli.StringFlag{Name: "dir", Value: "certs", Usage: "the `DIR` of the authority and all that it has issued"}, formatFlag()}, more...)
	}
	ca, leaf := units.FormatDuration(pki.Life(pki.AuthorityName)), units.FormatDuration(pki.Life(pki.NodeName(1)))
	return &cli.Command{
		Name:  "certs",
		Usage: "Make a small certificate authority, and certificates for nodes and users",
		Description: `Keep the directory off the nodes: whoever has ca.key can be any node or user. A node
needs only ca.crt and its own two files, in the directory that --tls-dir names.

Example:
  highwater-node certs ca
  highwater-node certs node 1 node1.example.com 10.0.0.1
  highwater-node certs user admin`,
		Subcommands: []*cli.Command{
			{
				Name: "ca", Usage: "Make the authority, as ca.crt and ca.key",
				Description: "Give each cluster its own, since any node that it signs is trusted.\n\nExample:\n  highwater-node certs ca --dir certs",
				Flags:       flags(validFor(ca)), Before: noArguments, Action: certsAction(issueAuthority),
			},
			{
				Name: "node", Usage: "Make a node's certificate, as node-ID.crt and node-ID.key", ArgsUsage: "ID HOST...",
				Description: "Give each name and IP address by which clients and browsers reach the node.\n\nExample:\n  highwater-node certs node 1 node1.example.com 10.0.0.1",
				Flags:       flags(validFor(leaf), replace()), Action: certsAction(issueNode),
			},
			{
				Name: "user", Usage: "Make a user's certificate, as user-NAME.crt and user-NAME.key", ArgsUsage: "NAME",
				Description: "A client that shows it is User:NAME, and needs no password.\n\nExample:\n  highwater-node certs user admin",
				Flags:       flags(validFor(leaf), replace()), Action: certsAction(issueUser),
			},
			{
				Name: "renew", Usage: "Give certificates a new expiry date, and keep their keys", ArgsUsage: "NAME...",
				Description: "Copy the new .crt file over the old one. A running node takes it within a second.\n\nExample:\n  highwater-node certs renew node-1 node-2 node-3",
				Flags:       flags(validFor(leaf + ", or " + ca + " for ca")), Action: certsAction(renewCertificates),
			},
			{
				Name: "list", Usage: "List the certificates, and when they expire",
				Description: "Example:\n  highwater-node certs list --dir /etc/highwater/tls",
				Flags:       flags(), Before: noArguments,
				Action: certsAction(func(_ *cli.Context, dir pki.Directory) ([]string, error) { return dir.Names() }),
			},
		},
	}
}

// certsAction runs a step that returns names of certificates, and prints those.
func certsAction(step func(*cli.Context, pki.Directory) ([]string, error)) cli.ActionFunc {
	return func(c *cli.Context) error {
		asJSON, err := isJSON(c.String("format"))
		if err != nil {
			return err
		}
		dir := pki.Directory(c.String("dir"))
		if dir == "" {
			return cmdline.Usagef("--dir cannot be empty")
		}
		names, err := step(c, dir)
		if err != nil && len(names) == 0 {
			return err
		}
		return errors.Join(err, printCertificates(c.App.Writer, dir, names, asJSON))
	}
}

// expiry returns when a certificate of this name that is made now expires.
func expiry(c *cli.Context, name string) (time.Time, error) {
	life := pki.Life(name)
	if c.IsSet("valid-for") {
		var err error
		if life, err = units.ParseDuration(c.String("valid-for")); err != nil {
			return time.Time{}, cmdline.Usagef("--valid-for: %w", err)
		} else if life < time.Second {
			return time.Time{}, cmdline.Usagef("--valid-for must be at least 1s")
		}
	}
	return time.Now().Add(life), nil
}

func issue(c *cli.Context, dir pki.Directory, s pki.Subject, ifTaken string) ([]string, error) {
	until, err := expiry(c, s.Name)
	if err != nil {
		return nil, err
	}
	switch err := dir.Issue(s, until, c.Bool("replace")); {
	case errors.Is(err, fs.ErrExist):
		return nil, fmt.Errorf("%w; `%s certs renew` extends it, and %s", err, program, ifTaken)
	case err != nil:
		return nil, withAuthorityHint(dir, err)
	}
	return []string{s.Name}, nil
}

func withAuthorityHint(dir pki.Directory, err error) error {
	if _, missing := os.Stat(dir.Cert(pki.AuthorityName)); errors.Is(missing, fs.ErrNotExist) && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no authority; check --dir, or make one with `%s certs ca`", dir, program)
	}
	return err
}

// issueAuthority has no --replace, which would leave all that the old one signed without a way to renew it.
func issueAuthority(c *cli.Context, dir pki.Directory) ([]string, error) {
	return issue(c, dir, pki.AuthoritySubject(), "a new authority needs another --dir")
}

const replaceHint = "--replace makes a new one with a new key"

func issueNode(c *cli.Context, dir pki.Directory) ([]string, error) {
	if c.NArg() < 2 {
		return nil, cmdline.Usagef("give the node's id, and each host name or IP address by which clients reach it")
	}
	id, err := parseNodeID(c.Args().First())
	if err != nil {
		return nil, cmdline.Usagef("%w", err)
	}
	s, err := pki.NodeSubject(id, c.Args().Tail()...)
	if err != nil {
		return nil, cmdline.Usagef("%w", err)
	}
	return issue(c, dir, s, replaceHint)
}

func issueUser(c *cli.Context, dir pki.Directory) ([]string, error) {
	if c.NArg() != 1 {
		return nil, cmdline.Usagef("give the name of one user")
	}
	if name, ok := strings.CutPrefix(c.Args().First(), "User:"); ok {
		return nil, cmdline.Usagef("give the name without User:, as in %q", name)
	}
	s, err := pki.UserSubject(c.Args().First())
	if err != nil {
		return nil, cmdline.Usagef("%w", err)
	}
	return issue(c, dir, s, replaceHint)
}

// renewCertificates checks all names first. After a later failure it returns those that are renewed.
func renewCertificates(c *cli.Context, dir pki.Directory) (renewed []string, err error) {
	if c.NArg() == 0 {
		return nil, cmdline.Usagef("name the certificates to renew, such as node-1, user-admin or ca")
	}
	known, err := dir.Names()
	if err != nil {
		return nil, withAuthorityHint(dir, err)
	}
	names := c.Args().Slice()
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has no certificate named %q; `%s certs list` gives the names", dir, name, program)
		}
	}
	for _, name := range names {
		until, err := expiry(c, name)
		if err == nil {
			err = withAuthorityHint(dir, dir.Renew(name, until))
		}
		if err != nil {
			return renewed, err
		}
		renewed = append(renewed, name)
	}
	return renewed, nil
}
