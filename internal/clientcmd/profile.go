package clientcmd

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/profile"
	"highwater/internal/cmdline"
)

func profileCommand() *cli.Command {
	return &cli.Command{
		Name:        "profile",
		Usage:       "Keep connection flags under a name",
		Description: examples("highwater profile set staging --brokers 10.0.0.1:9092,10.0.0.2:9092", "highwater topic list --profile staging"),
		Subcommands: []*cli.Command{
			{
				Name:      "set",
				Usage:     "Create a profile, or change some of its flags",
				ArgsUsage: "NAME",
				Description: examples(
					"highwater profile set staging --brokers 10.0.0.1:9092 --timeout 1m",
					"highwater profile set staging --tls-ca ca.crt --sasl-user alice --sasl-password-file alice.password",
				),
				Flags:        profileFlags(),
				BashComplete: completeProfiles,
				Action:       changeProfiles(setProfile),
			},
			{
				Name:        "list",
				Usage:       "List the profiles",
				Description: examples("highwater profile list --format json"),
				Flags:       []cli.Flag{formatFlag()},
				Action:      listProfiles,
			},
			{
				Name:         "use",
				Usage:        "Choose the profile for commands that name none",
				ArgsUsage:    "NAME|none",
				Description:  examples("highwater profile use staging", "highwater profile use none"),
				BashComplete: completeProfiles,
				Action:       changeProfiles(useProfile),
			},
			{
				Name:         "delete",
				Usage:        "Delete a profile",
				ArgsUsage:    "NAME",
				Description:  examples("highwater profile delete staging"),
				BashComplete: completeProfiles,
				Action:       changeProfiles(deleteProfile),
			},
		},
	}
}

// profileFlags are the connection flags without their variables: only what is typed is kept.
func profileFlags() []cli.Flag {
	flags := make([]cli.Flag, len(connectionFlags))
	for i, f := range connectionFlags {
		flags[i] = f.flag("", "")
	}
	return flags
}

// noProfile stands for the built-in defaults wherever a profile can be named.
const noProfile = "none"

// chosenProfile returns the profile that --profile names, or else the current one, or nil.
func chosenProfile(c *cli.Context) (profile.Profile, error) {
	name := c.String("profile")
	if name == noProfile {
		return nil, nil
	}
	file, err := profile.Load()
	if err != nil {
		return nil, err
	}
	if name == "" {
		return file.Profiles[file.Current], nil
	}
	chosen, err := file.Get(name)
	// A forgotten variable must not send a command to another cluster than the one it names.
	if env := os.Getenv("HIGHWATER_BROKERS"); err == nil && env != "" && env == c.String("brokers") && env != chosen["brokers"] {
		return nil, cmdline.Usagef("profile %q and HIGHWATER_BROKERS name different brokers; unset the variable, or leave out the profile", name)
	}
	return chosen, err
}

func completeProfiles(c *cli.Context) {
	if file, err := profile.Load(); err == nil {
		for _, name := range file.Names() {
			fmt.Fprintln(c.App.Writer, cmdline.Printable(name))
		}
	}
}

// changeProfiles makes a command of a change, which returns what to tell the user once it is saved.
func changeProfiles(change func(c *cli.Context, file *profile.File, name string) (string, error)) cli.ActionFunc {
	return func(c *cli.Context) error {
		name, err := argument(c, "profile")
		if err != nil {
			return err
		}
		file, err := profile.Load()
		if err != nil {
			return err
		}
		message, err := change(c, file, name)
		if err != nil {
			return err
		}
		if err := file.Save(); err != nil {
			return err
		}
		say(c, "%s", message)
		return nil
	}
}

func setProfile(c *cli.Context, file *profile.File, name string) (string, error) {
	if name == noProfile {
		return "", cmdline.Usagef("%q stands for no profile; choose another name", name)
	}
	p := profile.Profile{}
	maps.Copy(p, file.Profiles[name])
	values := connectionValues{}
	for _, f := range connectionFlags {
		if c.IsSet(f.name) {
			p[f.name] = c.String(f.name)
		}
		if p[f.name] == "" {
			delete(p, f.name)
		} else if f.isPath && c.IsSet(f.name) {
			// The profile will be used from other directories. And a password typed in place of its file must not be kept.
			path, err := filepath.Abs(p[f.name])
			if _, missing := os.Stat(path); err != nil || missing != nil {
				return "", cmdline.Usagef("--%s names no file that exists", f.name)
			}
			p[f.name] = path
		}
		values[f.name] = cmp.Or(p[f.name], f.fallback)
	}
	if p["brokers"] == "" {
		return "", cmdline.Usagef("a profile needs --brokers")
	}
	if _, err := values.parse(); err != nil {
		return "", err
	}
	file.Profiles[name] = p
	return fmt.Sprintf("Saved profile %q. Name it with --profile, or make it the default with `highwater profile use`.", name), nil
}

func useProfile(_ *cli.Context, file *profile.File, name string) (string, error) {
	if name == noProfile {
		file.Current = ""
		return "Commands now use no profile.", nil
	}
	file.Current = name
	_, err := file.Get(name)
	return fmt.Sprintf("Commands now use profile %q.", name), err
}

func deleteProfile(_ *cli.Context, file *profile.File, name string) (string, error) {
	_, err := file.Get(name)
	delete(file.Profiles, name)
	if file.Current == name {
		file.Current = ""
	}
	return fmt.Sprintf("Deleted profile %q.", name), err
}

func listProfiles(c *cli.Context) error {
	_, argumentErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	file, loadErr := profile.Load()
	if err := cmp.Or(argumentErr, formatErr, loadErr); err != nil {
		return err
	}
	if len(file.Profiles) == 0 && !asJSON {
		say(c, "There are no profiles. Make one with `highwater profile set NAME --brokers HOST:PORT`.")
		return nil
	}
	t := newTable("PROFILE", "CURRENT", "BROKERS", "TIMEOUT", "CLIENT-ID", "TLS", "SIGNS-IN-AS")
	for _, name := range file.Names() {
		p, current := file.Profiles[name], none
		if name == file.Current {
			current = "yes"
		}
		encrypted := none
		if connectionValues(p).wantsTLS() {
			encrypted = "yes"
		}
		t.add(name, current, orNone(p["brokers"]), orNone(p["timeout"]), orNone(p["client-id"]), encrypted, orNone(cmp.Or(p["sasl-user"], p["tls-cert"])))
	}
	return show(c, asJSON, file, t.String())
}
