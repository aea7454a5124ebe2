package nemesis

import (
	"math/rand/v2"
	"slices"
	"time"

	"highwater/jepsen/history"
)

// episode is a set of faults that are in force together.
type episode struct {
	faults []*Fault // by layer
	hold   time.Duration
	// hurried lets the next episode begin while the cluster is still recovering from this one.
	hurried bool
	// rest is the time from recovery, or from healing if hurried, to the next episode.
	rest time.Duration
	// seed is for the faults' own choices, which so cannot disturb the plan.
	seed uint64
}

// plan deals episodes from shuffled decks in turn: power losses, faults that set data in motion,
// and the rest. Within a deck, each fault has its turn before any has a second.
type plan struct {
	random *rand.Rand
	faults []*Fault
	decks  []*deck // none is empty
	dealt  int
}

type deck struct{ all, left []*Fault }

func (d *deck) draw(random *rand.Rand) *Fault {
	if len(d.left) == 0 {
		d.left = shuffled(random, d.all)
	}
	f := d.left[0]
	d.left = d.left[1:]
	return f
}

func shuffled[T any](random *rand.Rand, list []T) []T {
	list = slices.Clone(list)
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func newPlan(seed uint64, faults []*Fault) *plan {
	var others, losses, motion deck
	for _, f := range faults {
		switch {
		case f.Name == history.Blackout: // the hardest test of durability comes twice as often
			losses.all = append(losses.all, f, f)
		case f.Family == power:
			losses.all = append(losses.all, f)
		case f.Family == "files" || f.Family == members:
			motion.all = append(motion.all, f)
		default:
			others.all = append(others.all, f)
		}
	}
	decks := slices.DeleteFunc([]*deck{&others, &losses, &motion}, func(d *deck) bool { return len(d.all) == 0 })
	return &plan{random: rand.New(rand.NewPCG(seed, 0)), faults: faults, decks: decks}
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func (p *plan) next() episode { return p.around(p.decks[p.dealt%len(p.decks)].draw(p.random)) }

// around deals an episode that has a fault, and perhaps others.
func (p *plan) around(f *Fault) episode {
	p.dealt++
	e := episode{
		faults:  []*Fault{f},
		hold:    between(p.random, 1500*time.Millisecond, 3*time.Second),
		hurried: p.random.IntN(5) == 0,
		rest:    between(p.random, 100*time.Millisecond, 800*time.Millisecond),
		seed:    p.random.Uint64(),
	}
	if f.Family == power {
		e.hold /= 4
	}
	if p.random.IntN(10) == 0 {
		e.hold += 3 * time.Second // past the sessions of nodes and group members
	}
	// A change of members is no fault by itself, so it mostly gets one that interrupts it.
	if f.Family == members && p.random.IntN(4) > 0 {
		e.addOneOf(p.random, slices.DeleteFunc(slices.Clone(p.faults), func(f *Fault) bool { return f.layer < networkLayer }))
	}
	for extra := 0; extra < 2 && p.random.IntN(3) == 0; extra++ {
		e.addOneOf(p.random, p.faults)
	}
	slices.SortFunc(e.faults, func(a, b *Fault) int { return int(a.layer - b.layer) })
	return e
}

// addOneOf adds nothing if the fault that it draws has its layer taken.
func (e *episode) addOneOf(random *rand.Rand, faults []*Fault) {
	if len(faults) == 0 {
		return
	}
	f := faults[random.IntN(len(faults))]
	if !slices.ContainsFunc(e.faults, func(taken *Fault) bool { return taken.layer&f.layer != 0 }) {
		e.faults = append(e.faults, f)
	}
}
