package remote

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const defaultPort = "9092"

// ParseBrokers reads a comma-separated list of HOST:PORT. A host alone means port 9092.
func ParseBrokers(list string) ([]string, error) {
	var addresses []string
	for _, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address, err := parseAddress(item)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New("no address is given; write HOST:PORT, such as 127.0.0.1:9092")
	}
	return addresses, nil
}

func parseAddress(item string) (string, error) {
	if _, rest, isURL := strings.Cut(item, "://"); isURL {
		return "", fmt.Errorf("%q is a URL; write only %q", item, strings.TrimSuffix(rest, "/"))
	}
	if _, err := strconv.ParseUint(item, 10, 16); err == nil {
		return "", fmt.Errorf("%q has no host; write 127.0.0.1:%s", item, item)
	}
	host, port, err := net.SplitHostPort(item)
	if err != nil {
		host, port, err = net.SplitHostPort(item + ":" + defaultPort)
	}
	if err != nil {
		return "", fmt.Errorf("%q is not HOST:PORT; an IPv6 address needs brackets, as in [::1]:9092", item)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", fmt.Errorf("%q has no port from 1 to 65535", item)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}
