package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"highwater/internal/types"
	"highwater/partition/seglog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

var orders = Label{Cluster: "c", Topic: "orders", TopicID: types.TopicID{1}, Serial: 1}

// newDir returns the open directory of node 1 in cluster "c", with one replica.
func newDir(t *testing.T) *Dir {
	d, err := Open(filepath.Join(t.TempDir(), "new", "data"), 1)
	must(t, err)
	t.Cleanup(func() { d.Close() })
	must(t, d.SetCluster("c", nil))
	path, err := d.Claim(orders)
	must(t, err)
	log, err := seglog.Open(path, seglog.Options{})
	must(t, err)
	must(t, log.Close())
	return d
}

func TestADirectoryKeepsItsIdentity(t *testing.T) {
	d := newDir(t)
	if _, err := Open(d.Path, 1); !errors.Is(err, ErrLocked) || !errors.Is(Verify(d.Path)[0], ErrLocked) {
		t.Fatalf("a second Open gave %v", err)
	}
	must(t, d.Close())
	must(t, errors.Join(Verify(d.Path)...))
	again, err := Open(d.Path, 1)
	must(t, err)
	defer again.Close()
	if !reflect.DeepEqual(again.Identity, d.Identity) || newDir(t).Identity.Incarnation == d.Identity.Incarnation {
		t.Fatalf("%+v came back as %+v, or another directory shares its id", d.Identity, again.Identity)
	}
}

func TestAMissingFileStopsTheNodeAndCostsNoData(t *testing.T) {
	for _, name := range []string{identityFile, ballotsFile, metadataFile} {
		d := newDir(t)
		must(t, d.Close())
		must(t, os.Rename(d.file(name), d.file("aside")))
		_, err := Open(d.Path, 1)
		expectError(t, err, name+" is missing")
		expectError(t, errors.Join(Verify(d.Path)...), name)

		must(t, os.Rename(d.file("aside"), d.file(name)))
		d, err = Open(d.Path, 1)
		must(t, err)
		if labels, err := d.Replicas(); err != nil || len(labels) != 1 {
			t.Errorf("with %s back, the replicas are %v, %v", name, labels, err)
		}
		must(t, d.Close())
	}
}

func TestACrashDuringTheFirstStartIsFinished(t *testing.T) {
	d, err := Open(t.TempDir(), 1)
	must(t, err)
	must(t, d.Close())
	must(t, os.WriteFile(d.file(ballotsFile), []byte("torn"), 0o600))
	d, err = Open(d.Path, 1)
	must(t, err)
	must(t, d.Close())
}

func TestOnlyTheLabelledReplicaIsClaimedOrDiscarded(t *testing.T) {
	d := newDir(t)
	successor := orders
	successor.TopicID, successor.Serial = types.TopicID{2}, 2
	_, err := d.Claim(successor)
	expectError(t, err, "move it out")
	must(t, d.Discard(successor))

	label := filepath.Join(d.Path, "orders-0", labelFile)
	must(t, os.Rename(label, d.file("aside")))
	_, err = d.Claim(successor)
	expectError(t, err, "holds a log")
	must(t, d.Discard(orders))
	must(t, os.Rename(d.file("aside"), label))

	must(t, d.Discard(orders))
	path, err := d.Claim(successor)
	must(t, err)
	for dir, want := range map[string]int{path: 1, d.file(trashDir): 0} {
		if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
			t.Errorf("%s holds %v, %v", dir, entries, err)
		}
	}
}

func TestTopicsThatDifferInCaseNeverShareADirectory(t *testing.T) {
	d := newDir(t)
	twin := orders
	twin.Topic, twin.TopicID, twin.Serial = "Orders", types.TopicID{2}, 2
	must(t, os.Rename(d.file(orders.Name()), d.file(twin.Name()))) // as macOS would find it
	_, err := d.Claim(twin)
	expectError(t, err, "ignores case")
	must(t, d.Discard(twin))
	if found, err := d.readLabel(twin.Name()); err != nil || found != orders {
		t.Errorf("the first topic's label is now %+v, %v", found, err)
	}
}

func TestNoFlippedBitChangesASealedFile(t *testing.T) {
	sealed, err := seal(orders)
	must(t, err)
	for bit := range 8 * len(sealed) {
		flipped := bytes.Clone(sealed)
		flipped[bit/8] ^= 1 << (bit % 8)
		var got Label
		if unseal(flipped, &got) == nil && got != orders {
			t.Fatalf("%s reads as %+v", flipped, got)
		}
	}
	var got Label
	must(t, unseal(bytes.ReplaceAll(sealed, []byte("\n"), []byte("\r\n")), &got))
}

// reseal checks that what a sealed file gives for a T is stored and read again unchanged.
func reseal[T any](t *testing.T, data []byte) {
	var got, again T
	if err := unseal(data, &got); err != nil {
		if strings.HasSuffix(err.Error(), "it fails its checksum") {
			t.Fatalf("%s %v", data, err)
		}
		return
	}
	sealed, err := seal(got)
	must(t, err)
	must(t, unseal(sealed, &again))
	if resealed, err := seal(again); err != nil || !bytes.Equal(resealed, sealed) {
		t.Fatalf("%s came back as %s, %v", sealed, resealed, err)
	}
}

// FuzzSealed also tries each input with its checksum mended, to reach the fields behind it.
func FuzzSealed(f *testing.F) {
	for _, v := range []any{orders, Identity{Node: 1, Incarnation: 7, Cluster: "c", Founders: []types.Member{{Node: 1, Incarnation: 7}}}} {
		sealed, _ := seal(v)
		f.Add(sealed)
	}
	f.Add([]byte("null"))
	f.Add([]byte(`{"topic": "<a>", "partition": 3, "founders": [{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got Label
		if unseal(data, &got) == nil && !bytes.Contains(data, []byte(`"`)) {
			t.Fatalf("%q passed without a checksum", data)
		}

		var object fields
		if json.Unmarshal(data, &object) != nil || object == nil {
			return
		}
		delete(object, checksumField)
		sum, err := object.checksum()
		must(t, err)
		object[checksumField] = sum
		mended, err := json.Marshal(object)
		must(t, err)
		reseal[Label](t, mended)
		reseal[Identity](t, mended)
	})
}
