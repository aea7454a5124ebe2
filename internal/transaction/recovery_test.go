package transaction

import (
	"testing"
	"time"

	"highwater/internal/types"
)

func TestAfterARecoveryAnIDThatOnlyCommitsOffsetsDoesNotStall(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.started("t")
		recoverAt := f.Lag(f.Shard)
		for offset := range types.Offset(3) {
			f.Is(c.stage(offset, 0), nil)
			f.Is(c.commit(), nil)
		}
		f.open(0)
		recoverAt(1)
		f.Is(c.stage(3, 0), ErrFenced)

		restarted := f.started("t")
		f.Is(restarted.stage(3, 0), nil)
		f.Is(restarted.commit(), nil)
		restarted.reads(3)
	})
}

func TestAfterARecoveryNoPartOfAForgottenTransactionCommits(t *testing.T) {
	for name, test := range map[string]struct{ before, after func(*client) error }{
		"its number is used again":      {after: func(c *client) error { return c.add(1) }},
		"its commit passes for a retry": {},
		"a partition is forgotten":      {before: func(c *client) error { return c.add(2) }},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(f *fake) {
				c := f.started("t")
				f.Is(c.stage(1, 0), nil)
				f.Is(c.commit(), nil)
				if test.before != nil {
					f.Is(test.before(c), nil)
				}
				recoverAt := f.Lag(f.Shard)
				f.Is(c.stage(2, 0), nil)
				f.Is(c.add(1), nil)
				recoverAt(1)

				if test.after != nil {
					f.Is(test.after(c), ErrFenced)
				}
				f.Is(c.commit(), ErrFenced)
				time.Sleep(3 * orphanCheck)
				f.open(0, 0, 0)
				c.reads(1)
			})
		})
	}
}

func TestARecoveryFencesOnceAndFinishesWhatWasDecided(t *testing.T) {
	scenario(t, func(f *fake) {
		c := f.started("t")
		f.Is(c.stage(7, 0), nil)
		f.Elect(f.orders(0), types.NoNode)
		f.Is(c.commit(), nil)
		f.Is(c.coordinator().AddGroup(f.Context(), c.id, c.producer, "next"), nil)
		f.Lag(f.Shard)(2)
		f.Elect(f.orders(0), 1)
		time.Sleep(time.Second)
		c = c.at(2)
		c.reads(7)
		c.shows(CompleteAbort)

		f.Elect(f.Shard, 1)
		f.Is(c.at(1).init(), ErrFenced)
		restarted := f.started("t")
		if restarted.producer.ID == c.producer.ID {
			f.Fatal("the producer id, of which partitions may know more than the shard, was given out again")
		}
		f.Is(restarted.add(0), nil)
		f.Elect(f.Shard, 3)
		f.Is(restarted.at(3).commit(), nil)
	})
}
