package nodecmd

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"

	"highwater/internal/access"
	"highwater/internal/cmdline"
	"highwater/internal/node"
	"highwater/internal/settings"
	"highwater/internal/suggest"
	"highwater/internal/types"
)

// readConfig gathers a node's configuration from the file, the environment and the flags, each
// overriding the one before.
func readConfig(c *cli.Context) (node.Config, error) {
	config := node.Config{ID: types.NoNode, Settings: settings.DefaultNode()}
	logging := hclog.LoggerOptions{Output: c.App.ErrWriter}
	lines, err := readConfigFile(c.String("config"))
	if err != nil {
		return config, err
	}

	var flags []string
	for _, f := range fileFlags() {
		flags = append(flags, f.Names()[0])
	}
	inFile := map[string]bool{}
	for _, line := range lines {
		inFile[line.key] = true
		nearest, isNear := suggest.Nearest(line.key, flags)
		switch {
		case slices.Contains(flags, line.key):
			err = applyFlag(&config, &logging, line.key, line.value)
		case isNear && !strings.Contains(line.key, "."):
			err = fmt.Errorf("unknown key %q; did you mean %s?", line.key, nearest)
		default:
			err = config.Settings.Set(line.key, line.value)
		}
		if err != nil {
			return config, cmdline.Usagef("%s: line %d: %w", c.String("config"), line.number, err)
		}
	}
	for _, flag := range flags {
		if value := c.String(flag); value != "" && (c.IsSet(flag) || !inFile[flag]) {
			if err := applyFlag(&config, &logging, flag, value); err != nil {
				return config, cmdline.Usagef("%s: %w", origin(flag, value), err)
			}
		}
	}
	if err := applySettings(&config.Settings, givenSettings(c)); err != nil {
		return config, err
	}
	if config.TLS.Enabled() && !config.TLS.Complete() {
		return config, cmdline.Usagef("TLS needs --tls-dir, or all of --tls-cert, --tls-key and --tls-ca")
	}
	if config.AdminPassword != "" && !config.Auth {
		return config, cmdline.Usagef("--admin-password-file protects nothing without --auth")
	}
	config.Logger = hclog.New(&logging)
	return config, completeIdentity(&config)
}

// origin names where a flag's value came from, since a forgotten variable is hard to spot.
func origin(flag, value string) string {
	if os.Getenv(variable(flag)) == value {
		return variable(flag)
	}
	return "--" + flag
}

// applyFlag takes the value of one of fileFlags.
func applyFlag(config *node.Config, logging *hclog.LoggerOptions, flag, value string) (err error) {
	switch flag {
	case "id":
		config.ID, err = parseNodeID(value)
	case "data-dir":
		config.DataDir = value
	case "listen":
		config.Listen, err = value, checkListenAddress(value)
	case "peer-listen":
		config.PeerListen, err = value, checkListenAddress(value)
	case "http-listen":
		config.HTTPListen, err = value, checkListenAddress(value)
	case "peers":
		config.Peers, err = parsePeers(value)
	case "join":
		config.Join, err = parseSeeds(value)
	case "advertise":
		config.Advertise, err = value, checkDialAddress(value)
	case "peer-advertise":
		config.PeerAdvertise, err = value, checkDialAddress(value)
	case "rack":
		config.Rack = value
	case "tls-dir":
		config.TLS.Dir = value
	case "tls-cert":
		config.TLS.Cert = value
	case "tls-key":
		config.TLS.Key = value
	case "tls-ca":
		config.TLS.CA = value
	case "tls-user-ca":
		config.TLS.UserCA = value
	case "auth":
		config.Auth, err = parseSwitch(value)
	case "admin-password-file":
		if config.AdminPassword, err = cmdline.ReadSecret(value); err == nil {
			err = access.CheckNewPassword(config.AdminPassword)
		}
	case "insecure":
		config.Insecure, err = parseSwitch(value)
	case "log-level":
		logging.Level, err = logLevel(value)
	case "log-format":
		logging.JSONFormat, err = isJSON(value)
	default:
		panic("nodecmd: nothing reads --" + flag)
	}
	return err
}

func completeIdentity(config *node.Config) error {
	_, listed := config.Peers[config.ID]
	switch {
	case config.DataDir == "":
		return cmdline.Usagef("--data-dir is required")
	case len(config.Join) > 0 && len(config.Peers) > 0:
		return cmdline.Usagef("give --peers to the nodes that found a cluster, or --join to one that comes later, but not both")
	case len(config.Join) > 0 && config.ID == types.NoNode:
		return cmdline.Usagef("--id is required with --join; choose one that the cluster has never had")
	case config.ID == types.NoNode && len(config.Peers) == 0:
		config.ID = 1
	case config.ID == types.NoNode:
		return cmdline.Usagef("--id is required with --peers")
	case len(config.Peers) > 0 && !listed:
		return cmdline.Usagef("--peers does not list this node, %d; give every node the same, whole list", config.ID)
	}
	return nil
}

// nextSetting finds where a further KEY=VALUE starts. Every key has a dot, and any other comma
// belongs to a value.
var nextSetting = regexp.MustCompile(`[,;\s]+([\w-]+\.[\w.-]+=)`)

// givenSettings returns each KEY=VALUE of the variable, then of --set. The library would drop the
// variable's at the first --set.
func givenSettings(c *cli.Context) []string {
	return splitSettings(append([]string{os.Getenv(variable("set"))}, c.StringSlice("set")...)...)
}

func splitSettings(lists ...string) []string {
	given := strings.Join(lists, "\x00")
	return strings.FieldsFunc(nextSetting.ReplaceAllString(given, "\x00$1"), func(r rune) bool { return r == 0 })
}

func applySettings(s *settings.Node, pairs []string) error {
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return cmdline.Usagef("--set takes KEY=VALUE, but got %q", pair)
		}
		if err := s.Set(strings.TrimSpace(key), value); err != nil {
			return cmdline.Usagef("%w", err)
		}
	}
	if err := s.Validate(); err != nil {
		return cmdline.Usagef("%w", err)
	}
	return nil
}

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return on, nil
}

func parseNodeID(text string) (types.NodeID, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return types.NoNode, fmt.Errorf("%q is not a node id, which is a number from 0 to 2147483647", text)
	}
	return types.NodeID(id), nil
}

func parsePeers(list string) (map[types.NodeID]string, error) {
	peers, owners := map[types.NodeID]string{}, map[string]types.NodeID{}
	for peer := range strings.SplitSeq(list, ",") {
		number, address, ok := strings.Cut(strings.TrimSpace(peer), "=")
		if !ok {
			return nil, fmt.Errorf("%q is not ID=HOST:PORT, such as 1=127.0.0.1:9192", peer)
		}
		id, err := parseNodeID(number)
		if err != nil {
			return nil, err
		}
		if err := checkDialAddress(address); err != nil {
			return nil, err
		}
		if _, twice := peers[id]; twice {
			return nil, fmt.Errorf("node %d is listed twice", id)
		}
		if other, shared := owners[address]; shared {
			return nil, fmt.Errorf("nodes %d and %d have the same address, %s", other, id, address)
		}
		peers[id], owners[address] = address, id
	}
	return peers, nil
}

func parseSeeds(list string) (seeds []string, err error) {
	for address := range strings.SplitSeq(list, ",") {
		address = strings.TrimSpace(address)
		if strings.Contains(address, "=") {
			return nil, fmt.Errorf("%q is not HOST:PORT; unlike --peers, it takes no ids", address)
		}
		if err := checkDialAddress(address); err != nil {
			return nil, err
		}
		seeds = append(seeds, address)
	}
	return seeds, nil
}

func splitAddress(address string) (host string, port uint64, err error) {
	host, number, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(number, 10, 16)
	if errors.Join(splitErr, portErr) != nil {
		return "", 0, fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:9092", address)
	}
	return host, port, nil
}

func checkListenAddress(address string) error {
	_, _, err := splitAddress(address)
	return err
}

// checkDialAddress refuses what only a listener can use.
func checkDialAddress(address string) error {
	host, port, err := splitAddress(address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified() || port == 0) {
		return fmt.Errorf("nothing can connect to %q; name a host and port that others can reach", address)
	}
	return err
}
