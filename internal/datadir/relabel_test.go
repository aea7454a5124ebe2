package datadir

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyALabelThatIsOneByteOffIsRestored(t *testing.T) {
	d, err := Open(t.TempDir(), 1)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	label := Label{Cluster: "c", Topic: "orders", Serial: 7, Generation: 2}
	if _, err := d.Claim(label); err != nil {
		t.Fatal(err)
	}
	intact, _ := seal(label)
	restores := func(data []byte) bool {
		if err := os.WriteFile(d.labelPath(label), data, 0o600); err != nil {
			t.Fatal(err)
		}
		d.RestoreLabel(label)
		return d.CheckLabel(label) == nil
	}

	for i := range intact {
		flipped := slices.Clone(intact)
		if flipped[i] ^= 1 << (i % 8); !restores(flipped) {
			t.Errorf("it was not restored from %s", flipped)
		}
	}
	older := label
	older.Generation--
	other, _ := seal(older)
	for _, data := range [][]byte{nil, intact[:len(intact)/2], make([]byte, len(intact)), other} {
		if restores(data) {
			t.Errorf("it was restored from %q", data)
		}
	}
	if damage, err := d.MendLabel(label); damage != nil || err == nil {
		t.Errorf("another replica's label counts as damage: %v, %v", damage, err)
	}
}
