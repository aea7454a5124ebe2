package clientcmd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"highwater/internal/access"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/clientcmd/users"
	"highwater/internal/cmdline"
)

func userCommand() *cli.Command {
	const source = "The password comes from --password-file, else from " + newPasswordVariable + ", else from a prompt."
	return &cli.Command{
		Name:        "user",
		Usage:       "Manage the users who log in with a password",
		Description: examples("highwater user add alice", "highwater user list"),
		Subcommands: []*cli.Command{
			{
				Name:      "add",
				Usage:     "Add a user",
				ArgsUsage: "NAME",
				Description: source + " A new user may do nothing until `highwater acl` allows it.\n\n" +
					examples("highwater user add alice", "highwater user add billing --password-file billing.password"),
				Flags:  withConnection(newPasswordFlag(), formatFlag()),
				Action: func(c *cli.Context) error { return setPassword(c, true) },
			},
			{
				Name:         "password",
				Usage:        "Change a user's password",
				ArgsUsage:    "NAME",
				Description:  source + " Connections that were opened with the old one are closed.\n\n" + examples("highwater user password alice"),
				Flags:        withConnection(newPasswordFlag(), formatFlag()),
				BashComplete: completeWith(userNames),
				Action:       func(c *cli.Context) error { return setPassword(c, false) },
			},
			{
				Name:        "list",
				Usage:       "List the users who have a password",
				Description: examples("highwater user list --format json"),
				Flags:       withConnection(formatFlag()),
				Action:      listUsers,
			},
			{
				Name:      "delete",
				Usage:     "Delete a user's password, and close the connections that were opened with it",
				ArgsUsage: "NAME",
				Description: "The rules and the quota for that name stay, and a certificate for it still works.\n\n" +
					examples("highwater user delete alice"),
				Flags:        withConnection(formatFlag()),
				BashComplete: completeWith(userNames),
				Action:       deleteUser,
			},
		},
	}
}

func userNames(ctx context.Context, cluster *remote.Cluster) (names []string) {
	all, _ := users.List(ctx, cluster)
	for _, user := range all {
		names = append(names, user.Name)
	}
	return names
}

func userArgument(c *cli.Context) (string, error) {
	name, err := argument(c, "user")
	if err != nil {
		return "", err
	}
	if err := access.CheckUserName(name); err != nil {
		return "", cmdline.Usagef("%w", err)
	}
	return name, nil
}

func errNoUser(name string) error {
	return fmt.Errorf("user %q does not exist; see `highwater user list`", name)
}

func setPassword(c *cli.Context, isNew bool) error {
	name, nameErr := userArgument(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, formatErr); err != nil {
		return err
	}
	password, err := newPassword(c, name)
	if err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		switch found, err := users.List(c.Context, cluster, name); {
		case err != nil:
			return err
		case isNew && len(found) > 0:
			return fmt.Errorf("user %q already exists; `highwater user password` changes the password", name)
		case !isNew && len(found) == 0:
			return errNoUser(name)
		}
		user, err := users.SetPassword(c.Context, cluster, name, password)
		switch {
		case err != nil:
			return err
		case isNew:
			return confirm(c, asJSON, user, "Added user %q.", name)
		}
		return confirm(c, asJSON, user, "Changed the password of user %q.", name)
	})
}

func listUsers(c *cli.Context) error {
	_, argumentsErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentsErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		all, err := users.List(c.Context, cluster)
		if err != nil {
			return err
		}
		t := newTable("USER", "MECHANISMS")
		for _, user := range all {
			var mechanisms []access.Mechanism
			for _, credential := range user.Credentials {
				mechanisms = append(mechanisms, credential.Mechanism)
			}
			t.add(user.Name, joined(mechanisms))
		}
		return show(c, asJSON, all, t.String())
	})
}

func deleteUser(c *cli.Context) error {
	name, nameErr := userArgument(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		found, err := users.List(c.Context, cluster, name)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return errNoUser(name)
		}
		if err := users.Delete(c.Context, cluster, found[0]); err != nil {
			return err
		}
		return confirm(c, asJSON, map[string]any{"user": name, "deleted": true}, "Deleted user %q.", name)
	})
}
