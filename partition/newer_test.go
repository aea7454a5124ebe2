package partition

import (
	"strings"
	"testing"

	"highwater/fsm"
	"highwater/partition/seglog"
)

func TestAnEntryOfANewerReleaseStopsTheReplicaAndIsNotSkipped(t *testing.T) {
	t.Parallel()
	for want, extension := range map[string][]byte{
		"command of unknown kind 200": extensions(byte(seglog.KindCommand), 1),
		"is of unknown":               extensions(200, 1),
		"10 bytes of extensions":      append(extensions(byte(seglog.KindCommand), 1), 0),
	} {
		f := newFixture(t, 1)
		n := f.nodes[0]
		n.produce(values("a"), AcksAll, 0)
		before := n.log.Last().Index
		f.must(n.group.Submit(f.ctx, []byte{200}, extension))
		select {
		case <-n.group.Done():
		case <-f.ctx.Done():
		}
		if err := n.Err(); err == nil || !strings.Contains(err.Error(), want) || n.damage.Mendable() {
			t.Errorf("got %v, want %q and no damage", err, want)
		}
		n.Peek(func(s *fsm.State) { expect(t, "the last entry applied", s.Applied().Index, before) })
	}
}
