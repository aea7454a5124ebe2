package nemesis

import (
	"math/rand/v2"
	"slices"
	"time"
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

// plan deals episodes. Every second one is about power, if that is among the faults. The rest come
// from a shuffled deck, so that each fault has its turn before any has a second.
type plan struct {
	random       *rand.Rand
	faults       []*Fault
	power, other deck
	dealt        int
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
	p := &plan{random: rand.New(rand.NewPCG(seed, 0)), faults: faults}
	for _, f := range faults {
		switch {
		case f.Name == "power-all": // the hardest test of durability comes twice as often
			p.power.all = append(p.power.all, f, f)
		case f.Family == power:
			p.power.all = append(p.power.all, f)
		default:
			p.other.all = append(p.other.all, f)
		}
	}
	return p
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func (p *plan) next() episode {
	p.dealt++
	e := episode{
		hold:    between(p.random, 1500*time.Millisecond, 3*time.Second),
		hurried: p.random.IntN(5) == 0,
		rest:    between(p.random, 100*time.Millisecond, 800*time.Millisecond),
		seed:    p.random.Uint64(),
	}
	if len(p.other.all) == 0 || len(p.power.all) > 0 && p.dealt%2 == 0 {
		e.faults, e.hold = []*Fault{p.power.draw(p.random)}, e.hold/4
	} else {
		e.faults = []*Fault{p.other.draw(p.random)}
	}
	if p.random.IntN(10) == 0 {
		e.hold += 3 * time.Second // past the sessions of nodes and group members
	}
	for extra := 0; extra < 2 && p.random.IntN(3) == 0; extra++ {
		f := p.faults[p.random.IntN(len(p.faults))]
		if !slices.ContainsFunc(e.faults, func(taken *Fault) bool { return taken.layer == f.layer }) {
			e.faults = append(e.faults, f)
		}
	}
	slices.SortFunc(e.faults, func(a, b *Fault) int { return int(a.layer - b.layer) })
	return e
}
