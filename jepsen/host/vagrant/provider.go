package vagrant

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// provider is the power switch of one machine, as three commands of its hypervisor. They are
// used directly because `vagrant halt --force` takes seconds, and one machine after another.
type provider struct {
	cut, start []string
	status     []string
	running    string // in the output of status while the machine has power
}

// An id that is not a UUID could be a name, and so match somebody else's machine.
var uuid = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// findProvider reads which machine Vagrant made under a name. It returns nil if there is none.
func findProvider(stateDir, name string) (*provider, error) {
	dir := filepath.Join(stateDir, "machines", name)
	entries, err := os.ReadDir(dir)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name(), "id")
		content, err := os.ReadFile(path)
		if os.IsNotExist(err) {
			continue // Vagrant makes the directory for every provider that it considers
		} else if err != nil {
			return nil, err
		}
		return newProvider(entry.Name(), strings.TrimSpace(string(content)), path)
	}
	return nil, nil
}

func newProvider(kind, id, idPath string) (*provider, error) {
	switch {
	case kind != "libvirt" && kind != "virtualbox":
		return nil, fmt.Errorf("the harness cannot cut the power under the provider %q: use libvirt or virtualbox", kind)
	case !uuid.MatchString(id):
		return nil, fmt.Errorf("%s does not hold a machine's UUID: run `vagrant destroy` and `vagrant up`", idPath)
	case kind == "virtualbox":
		return &provider{
			cut:     []string{"VBoxManage", "controlvm", id, "poweroff"},
			start:   []string{"VBoxManage", "startvm", id, "--type", "headless"},
			status:  []string{"VBoxManage", "showvminfo", id, "--machinereadable"},
			running: `VMState="running"`,
		}, nil
	}
	uri := cmp.Or(os.Getenv("LIBVIRT_DEFAULT_URI"), "qemu:///system") // as vagrant-libvirt chooses
	return &provider{
		cut:     []string{"virsh", "--connect", uri, "destroy", id},
		start:   []string{"virsh", "--connect", uri, "start", id},
		status:  []string{"virsh", "--connect", uri, "domstate", id},
		running: "running",
	}, nil
}

// setPower switches the machine on or off, with no warning to its operating system.
func (p *provider) setPower(ctx context.Context, on bool) error {
	command := p.cut
	if on {
		command = p.start
	}
	_, err := hypervisor(ctx, command)
	if err == nil {
		return nil
	}
	// Both hypervisors refuse to do what is done already.
	if status, statusErr := hypervisor(ctx, p.status); statusErr == nil && strings.Contains(status, p.running) == on {
		return nil
	}
	return fmt.Errorf("%s: %w", strings.Join(command, " "), err)
}

func hypervisor(ctx context.Context, command []string) (string, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "LC_ALL=C") // virsh translates its states
	return output(ctx, cmd)
}
