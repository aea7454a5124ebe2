package nemesis

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
	"highwater/jepsen/host"
	"highwater/partition/seglog"
)

func anything(host.Ability) bool { return true }

func nothing(host.Ability) bool { return false }

func TestSelect(t *testing.T) {
	for _, c := range []struct {
		list string
		can  func(host.Ability) bool
		want string
	}{
		{"power, stop", anything, "stop power-one power-majority power-all"},
		{"none", anything, ""},
		{"all", nothing, "kill-one kill-majority kill-all stop pause-one pause-majority torn-tail flipped-bit flipped-twice missing-file missing-replica node-file wipe reassign rebalance set-factor"},
		{"power", nothing, "power-one needs hosts that can cause power loss; choose others with --hosts"},
		{"partiton", anything, `there is no fault "partiton"; did you mean partition?`},
		{"", anything, "there is no fault \"\"; `jepsen faults` lists them"},
	} {
		faults, err := Select(c.list, c.can)
		var got []string
		for _, f := range faults {
			got = append(got, f.Name)
		}
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q gave %q, want %q", c.list, got, c.want)
		}
	}
}

func FuzzSelect(f *testing.F) {
	f.Add("kill,wipe, all")
	f.Fuzz(func(t *testing.T, list string) {
		if faults, _ := Select(list, nothing); slices.ContainsFunc(faults, func(f *Fault) bool { return f.Needs != "" }) {
			t.Error("chose a fault that the hosts cannot cause")
		}
	})
}

func TestTheManualListsEveryFault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/faults.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range Catalog {
		if !bytes.Contains(manual, []byte("`"+f.Name+"`")) {
			t.Errorf("docs/faults.md lacks %s", f.Name)
		}
	}
}

func deal(seed uint64) (episodes []episode) {
	for p := newPlan(seed, Catalog); len(episodes) < 2*len(Catalog); {
		episodes = append(episodes, p.next())
	}
	return episodes
}

func TestPlanFollowsItsSeedAndCoversEveryFault(t *testing.T) {
	for seed := range uint64(50) {
		episodes := deal(seed)
		if !reflect.DeepEqual(episodes, deal(seed)) || reflect.DeepEqual(episodes, deal(seed+1)) {
			t.Fatalf("seed %d does not fix its own plan", seed)
		}
		seen, mixed := map[*Fault]bool{}, 0
		for _, e := range episodes {
			for i, f := range e.faults {
				if seen[f] = true; i > 0 && (e.faults[i-1].layer >= f.layer || e.faults[i-1].layer&f.layer != 0) {
					t.Fatalf("seed %d: %s follows %s", seed, f.Name, e.faults[i-1].Name)
				}
			}
			mixed += min(1, len(e.faults)-1)
		}
		if len(seen) != len(Catalog) || mixed == 0 || mixed == len(episodes) {
			t.Errorf("seed %d has %d of %d faults, and %d of %d episodes mixed", seed, len(seen), len(Catalog), mixed, len(episodes))
		}
	}
}

func TestInARingEachNodeKeepsAMajorityOfItsOwn(t *testing.T) {
	ids := []types.NodeID{3, 1, 4, 5, 2}
	links := ringLinks(ids)
	for _, l := range links {
		if !slices.Contains(links, host.Link{From: l.To, To: l.From}) {
			t.Errorf("%v is cut one way only", l)
		}
	}
	if len(links) != 2*len(ids) || slices.Contains(links, host.Link{From: 2, To: 3}) {
		t.Errorf("cut %v", links)
	}
}

func TestOnlyANodeThatIsAMinorityEverywhereIsExpendable(t *testing.T) {
	placed := direct.Placement{"single": {1}, "pair": {2, 3}, "three": {1, 3, 4}, "five": {1, 2, 3, 4, 5}}
	if got := expendable([]types.NodeID{6, 5, 4, 3, 2, 1}, placed); !slices.Equal(got, []types.NodeID{5, 4}) {
		t.Errorf("got %v", got)
	}
}

func TestFaultsRequireWhatTheyProvoke(t *testing.T) {
	for name := range provokers {
		if _, err := Select(name, anything); err != nil {
			t.Error(err)
		}
	}
	for _, c := range []struct {
		list    string
		cleanup bool
		want    []history.Mechanism
	}{
		{"all", true, []history.Mechanism{history.CatchUp, history.Repair, history.Move}},
		{"files", false, []history.Mechanism{history.Repair}},
		{"partition,power", true, nil},
	} {
		faults, _ := Select(c.list, anything)
		if got := Provoked(faults, c.cleanup); !slices.Equal(got, c.want) {
			t.Errorf("%s gave %v, want %v", c.list, got, c.want)
		}
	}
}

func TestTheNodesLogWhatTheHarnessCounts(t *testing.T) {
	var sources []byte
	for _, pattern := range []string{"../../partition/*.go", "../../internal/*/*.go"} {
		names, _ := filepath.Glob(pattern)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, source...)
		}
	}
	for _, line := range append(slices.Collect(maps.Values(logLines)), fullLine) {
		if message, _ := line.LiteralPrefix(); !bytes.Contains(sources, []byte(`("`+message)) {
			t.Errorf("no node logs %q", line)
		}
	}
}

// Of a log's three entries, the checkpoint covers two.
func TestTwoNodesNeverLoseTheSameEntry(t *testing.T) {
	for seed := range uint64(10) {
		flipNext, random := flipEntries([]string{"t-0", "elsewhere-0"}), rand.New(rand.NewPCG(seed, 0))
		var intact []int64 // how many entries come before the damage
		for range 3 {
			dir := t.TempDir()
			replica := writeLog(t, filepath.Join(dir, "t-0"))
			if _, err := flipNext(dir, random); err != nil {
				t.Fatal(err)
			}
			report, err := seglog.Scan(vfs.OS, replica, func(seglog.Stored) error { return nil })
			if err != nil {
				t.Fatal(err)
			}
			intact = append(intact, report.Entries)
		}
		if slices.Sort(intact); !slices.Equal(intact, []int64{0, 1, 3}) {
			t.Errorf("seed %d left %v entries", seed, intact)
		}
	}
}

func writeLog(t *testing.T, dir string) string {
	t.Helper()
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	log, err := seglog.Open(dir, seglog.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range types.Index(3) {
		err = errors.Join(err, log.Append([]seglog.Entry{{Header: seglog.Header{Index: i + 1, Term: 1, Kind: seglog.KindCommand}, Data: []byte("data")}}))
	}
	if err := errors.Join(err, log.SaveCheckpoint(seglog.Checkpoint{Index: 2, Term: 1}), log.Close()); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestEditsDoWhatTheySay(t *testing.T) {
	before := fstest.MapFS{}
	for _, name := range []string{"meta.json", "raft.db", "metadata.db", "journal", "t-0/0.log", "t-0/1.log", "t-0/synced", "@c-0/0.log"} {
		before[name] = &fstest.MapFile{Data: []byte("0123456789")}
	}
	type change struct{ removed, flipped, grown string }
	apply := func(e edit, seed uint64) (c change, detail string) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, before); err != nil {
			t.Fatal(err)
		}
		detail, err := e(dir, rand.New(rand.NewPCG(seed, 0)))
		if err != nil {
			t.Fatal(err)
		}
		_ = fs.WalkDir(before, ".", func(name string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				return nil
			}
			after, err := fs.ReadFile(os.DirFS(dir), name)
			if err != nil {
				c.removed += name
				return nil
			}
			for i, b := range before[name].Data {
				c.flipped += strings.Repeat(name, bits.OnesCount8(b^after[i]))
			}
			if len(after) > len(before[name].Data) {
				c.grown += name + " "
			}
			return nil
		})
		return c, detail
	}
	for seed := range uint64(20) {
		for inReplica, choose := range map[bool]target{false: nodeFile, true: replicaFile} {
			if c, detail := apply(remove(choose), seed); c != (change{removed: detail}) || strings.Contains(detail, "/") != inReplica {
				t.Errorf("seed %d: removing %s gave %+v", seed, detail, c)
			}
			if c, detail := apply(flipBit(choose), seed); c != (change{flipped: strings.Split(detail, ",")[0]}) {
				t.Errorf("seed %d: flipping %s gave %+v", seed, detail, c)
			}
		}
		if c, detail := apply(remove(replicaDir), seed); c.removed != map[string]string{"@c-0": "@c-0/0.log", "t-0": "t-0/0.logt-0/1.logt-0/synced"}[detail] {
			t.Errorf("seed %d: removing %s gave %+v", seed, detail, c)
		}
		if c, _ := apply(tearTails, seed); c != (change{grown: "@c-0/0.log t-0/1.log "}) {
			t.Errorf("seed %d: tearing gave %+v", seed, c)
		}
	}
}
