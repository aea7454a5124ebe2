package vagrant

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const someUUID = "0b1c3a52-7c1e-4d0a-9f3e-5a6b7c8d9e0f"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stateWith makes a Vagrant state directory. Its keys are MACHINE/PROVIDER, and its values ids.
func stateWith(t *testing.T, ids map[string]string) string {
	files := fstest.MapFS{}
	for dir, id := range ids {
		files["machines/"+dir+"/id"] = &fstest.MapFile{Data: []byte(id)}
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files))
	return dir
}

func TestPowerIsCutByTheIDThatVagrantKeeps(t *testing.T) {
	t.Setenv("LIBVIRT_DEFAULT_URI", "")
	dir := stateWith(t, map[string]string{"node1/libvirt": someUUID, "node2/virtualbox": someUUID + "\n", "node3/libvirt": someUUID})
	must(t, os.Mkdir(filepath.Join(dir, "machines/node2/libvirt"), 0o755))
	machines, err := findMachines(dir)
	must(t, err)
	for i, want := range []string{
		"virsh --connect qemu:///system destroy " + someUUID,
		"VBoxManage controlvm " + someUUID + " poweroff",
	} {
		if got := strings.Join(machines[i].provider.cut, " "); got != want {
			t.Errorf("machine %d is switched off by %q, want %q", i+1, got, want)
		}
	}
}

func TestOpenRefusesMachinesThatItCannotDrive(t *testing.T) {
	for want, ids := range map[string]map[string]string{
		"no machine node1":            {},
		"no machine node2":            {"node1/libvirt": someUUID, "node3/libvirt": someUUID},
		`the provider "docker"`:       {"node1/docker": someUUID},
		"does not hold a machine's U": {"node1/libvirt": "database"},
	} {
		t.Setenv("VAGRANT_DOTFILE_PATH", stateWith(t, ids))
		if _, err := Open(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open with %v: %v, want %q", ids, err, want)
		}
	}
}

func TestOneRunAtATime(t *testing.T) {
	dir := t.TempDir()
	lock, err := lockMachines(dir)
	must(t, err)
	defer lock.Close()
	if _, err := lockMachines(dir); err == nil || !strings.Contains(err.Error(), "another run") {
		t.Errorf("second lock: %v", err)
	}
}

func TestSetPowerAcceptsOnlyWhatIsDoneAlready(t *testing.T) {
	refuse := []string{"sh", "-c", "echo refused >&2; exit 1"}
	p := provider{cut: refuse, start: refuse, status: []string{"sh", "-c", "echo shut off"}, running: "running"}
	must(t, p.setPower(t.Context(), false))
	if err := p.setPower(t.Context(), true); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("a machine that stayed off: %v", err)
	}
	p.status = refuse
	if err := p.setPower(t.Context(), false); err == nil {
		t.Error("a machine in an unknown state counts as off")
	}
}

func threeMachines() []*machine {
	var machines []*machine
	for i := range byte(3) {
		address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 11 + i}), 9092)
		machines = append(machines, &machine{id: types.NodeID(i + 1), address: address})
	}
	return machines
}

func TestNetworkFaultsBecomeRules(t *testing.T) {
	all := threeMachines()
	faults := networkFaults{
		cut:   []host.Link{{From: 1, To: 2}, {From: 3, To: host.Clients}},
		loss:  map[types.NodeID]int{3: 20},
		delay: map[types.NodeID]delay{2: {50 * time.Millisecond, time.Millisecond}},
	}
	const lose = " numgen random mod 100 < 20 drop\n"
	want := [][2]string{
		{chain("input", "ip saddr 192.0.2.13"+lose), "192.0.2.12 50000us 1000us\n"},
		{chain("input", "ip saddr 192.0.2.11 drop\nip saddr 192.0.2.13"+lose), "192.0.2.11 50000us 1000us\n192.0.2.13 50000us 1000us\n"},
		{
			chain("input", "ip saddr 192.0.2.11"+lose+"ip saddr 192.0.2.12"+lose) +
				chain("output", "ip saddr 192.0.2.13 ip daddr != { 192.0.2.11, 192.0.2.12, 192.0.2.13 } drop\n"),
			"192.0.2.12 50000us 1000us\n",
		},
	}
	for i, m := range all {
		if diff := cmp.Diff(want[i], [2]string{faults.filter(m, all), faults.shape(m, all)}); diff != "" {
			t.Errorf("node %d (-want +got):\n%s", m.id, diff)
		}
		if rules := (networkFaults{}).filter(m, all) + (networkFaults{}).shape(m, all); rules != "" {
			t.Errorf("node %d has rules without a fault: %s", m.id, rules)
		}
	}
}

func TestHealingAMachineWithoutPowerSucceeds(t *testing.T) {
	c := &Cluster{machines: threeMachines()}
	for _, m := range c.machines {
		m.off = true
	}
	ctx := t.Context()
	must(t, errors.Join(c.Kill(ctx, 1), c.Resume(ctx, 1), c.HealDisk(ctx, 1), c.ShiftClock(ctx, 1, 0), c.HealNetwork(ctx)))
	for _, err := range []error{c.Start(ctx, 1), c.FillDisk(ctx, 1, 0), c.ShiftClock(ctx, 1, time.Hour)} {
		if !errors.Is(err, errOff) {
			t.Errorf("got %v, want %v", err, errOff)
		}
	}
	if err := c.Kill(ctx, 4); err == nil {
		t.Error("killed node 4 of 3")
	}
}

func TestSettingsOverrideTheProvisionedOnes(t *testing.T) {
	provisioned := nodeConfig{}.with([]string{"# a = comment", "peers = 1=a:1,2=b:1", "", "num.partitions=2"})
	got := provisioned.with([]string{"num.partitions=5"}).String()
	if want := "num.partitions = 5\npeers = 1=a:1,2=b:1\n"; got != want || provisioned["num.partitions"] != "2" {
		t.Errorf("got %q, want %q, and the original unchanged: %v", got, want, provisioned)
	}
}

func TestShellWordsStayWords(t *testing.T) {
	args := []string{"", "two words", "it's", `$HOME "\`, "a\nb", "*"}
	out, err := exec.Command("sh", "-c", "printf '%s|' "+shellWords(args)).Output()
	must(t, err)
	if want := strings.Join(args, "|") + "|"; string(out) != want {
		t.Errorf("the shell saw %q, want %q", out, want)
	}
}

func TestFilesSurviveTheTransfer(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	must(t, os.CopyFS(from, fstest.MapFS{"t-0/segment": {Data: []byte("records")}, ".trash": {Mode: os.ModeDir}}))
	must(t, pipe(func(w io.Writer) error { return pack(w, from) }, func(r io.Reader) error { return unpack(r, to) }))
	if got, err := os.ReadFile(filepath.Join(to, "t-0/segment")); string(got) != "records" {
		t.Errorf("the file holds %q: %v", got, err)
	}
	_, err := os.ReadDir(filepath.Join(to, ".trash"))
	must(t, err)
}

func TestPipeReportsEitherSide(t *testing.T) {
	broken := errors.New("broken")
	endless := func(w io.Writer) (err error) {
		for err == nil {
			_, err = w.Write([]byte{0})
		}
		return err
	}
	for _, err := range []error{
		pipe(endless, func(io.Reader) error { return broken }),
		pipe(func(io.Writer) error { return broken }, func(io.Reader) error { return nil }),
	} {
		if !errors.Is(err, broken) {
			t.Errorf("got %v, want %v", err, broken)
		}
	}
}

func FuzzUnpackStaysInItsDirectory(f *testing.F) {
	for _, name := range []string{"./meta.json", "../beside"} {
		var archive bytes.Buffer
		must(f, tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeReg}))
		f.Add(archive.Bytes())
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		parent := t.TempDir()
		dir := filepath.Join(parent, "data")
		must(t, os.Mkdir(dir, 0o755))
		_ = unpack(bytes.NewReader(archive), dir) // most inputs are no archive
		if entries, err := os.ReadDir(parent); err != nil || len(entries) != 1 {
			t.Errorf("beside the directory: %v, %v", entries, err)
		}
	})
}
