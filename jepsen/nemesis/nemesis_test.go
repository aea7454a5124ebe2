package nemesis

import (
	"bytes"
	"io/fs"
	"math/bits"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"highwater/internal/types"
	"highwater/jepsen/host"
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
		{"all", nothing, "kill-one kill-majority kill-all stop pause-one pause-majority torn-tail flipped-bit missing-file wipe"},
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
				if seen[f] = true; i > 0 && e.faults[i-1].layer >= f.layer {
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

func TestEditsDoWhatTheySay(t *testing.T) {
	before := fstest.MapFS{}
	for _, name := range []string{"meta.json", "raft.db", "metadata.db", "t-0/0.log", "t-0/1.log", "t-0/synced", "@c-0/0.log"} {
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
		if c, detail := apply(removeFile, seed); c != (change{removed: detail}) {
			t.Errorf("seed %d: removing %s gave %+v", seed, detail, c)
		}
		if c, detail := apply(flipBit, seed); c != (change{flipped: strings.Split(detail, ",")[0]}) {
			t.Errorf("seed %d: flipping %s gave %+v", seed, detail, c)
		}
		if c, _ := apply(tearTails, seed); c != (change{grown: "@c-0/0.log t-0/1.log "}) {
			t.Errorf("seed %d: tearing gave %+v", seed, c)
		}
	}
}
