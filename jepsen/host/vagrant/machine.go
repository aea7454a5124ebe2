package vagrant

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"highwater/internal/types"
)

//go:embed guest.sh
var guestScript string

const (
	guestPath   = "/var/lib/highwater-jepsen/guest.sh"
	bootTimeout = 10 * time.Minute
)

var errOff = errors.New("it has no power")

// machine is one virtual machine, used by one goroutine at a time.
type machine struct {
	id       types.NodeID
	provider *provider
	ssh      connection

	// Set by probe.
	address  netip.AddrPort // for Kafka clients, on the private network
	config   nodeConfig     // of the provisioned node
	emulated bool

	// off holds from the start of powerOff until powerOn succeeds.
	off bool
	// filter and shape are the network faults in force, in the form that guest.sh takes.
	filter, shape string
}

func machineName(id types.NodeID) string { return fmt.Sprintf("node%d", id) }

// probe learns how the machine was provisioned, and changes nothing.
func (m *machine) probe(ctx context.Context) error {
	var out strings.Builder
	const script = "systemd-detect-virt --vm; cat /etc/highwater/node.conf"
	if err := m.ssh.run(ctx, nil, &out, "sh", "-c", script); err != nil {
		return fmt.Errorf("%w: try `vagrant up --provision`", err)
	}
	virtualization, config, _ := strings.Cut(out.String(), "\n")
	m.emulated = virtualization == "qemu" // with hardware support it says "kvm"
	m.config = nodeConfig{}.with(strings.Split(config, "\n"))

	var err error
	m.address, err = netip.ParseAddrPort(m.config["listen"])
	if err != nil || m.config["id"] != fmt.Sprint(m.id) {
		return errors.New("/etc/highwater/node.conf is not as the Vagrantfile wrote it: run `vagrant provision`")
	}
	return nil
}

// uploadScript puts this version of guest.sh on the machine, for good even if the power fails.
func (m *machine) uploadScript(ctx context.Context) error {
	const script = `install -D -m 755 /dev/stdin "$0" && sync --file-system "$0"`
	return m.ssh.run(ctx, strings.NewReader(guestScript), nil, "sh", "-c", script, guestPath)
}

// stream runs an action of guest.sh. Both streams may be nil.
func (m *machine) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, action string, args ...string) error {
	err := errOff
	if !m.off {
		err = m.ssh.run(ctx, stdin, stdout, append([]string{guestPath, action}, args...)...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

func (m *machine) powerOff(ctx context.Context) error {
	m.off = true
	defer m.ssh.close()
	return m.provider.setPower(ctx, false)
}

// powerOn boots the machine, which comes back with a true clock and a healed disk.
func (m *machine) powerOn(ctx context.Context) error {
	if !m.off {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	if err := m.provider.setPower(ctx, true); err != nil {
		return err
	}
	var refusal error
	for {
		err := m.ssh.open(ctx)
		if err == nil {
			break
		} else if ctx.Err() == nil {
			refusal = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the boot: %w", errors.Join(ctx.Err(), refusal))
		case <-time.After(500 * time.Millisecond):
		}
	}
	if err := m.ssh.run(ctx, nil, nil, guestPath, "booted"); err != nil {
		return fmt.Errorf("after the boot: %w", err)
	}
	m.off, m.filter, m.shape = false, "", ""
	return nil
}
