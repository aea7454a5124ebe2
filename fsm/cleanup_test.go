package fsm

import (
	"bytes"
	"errors"
	"testing"

	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
)

func TestCleanupStaysBelowTheHighWatermarkAndSurvivesACheckpoint(t *testing.T) {
	s := NewState()
	next := func(term types.Term) types.Position { return types.Position{Index: s.Applied().Index + 1, Term: term} }
	for term := types.Term(2); term <= 4; term++ {
		b := batchtest.Build(batchtest.Spec{Values: []string{"a", "b", "c"}})
		b.Assign(s.HighWatermark(), term.Epoch())
		s.ApplyBatch(next(term), b)
	}
	for _, step := range []struct {
		command Command
		want    error
	}{
		{Trim{4}, nil}, {Trim{10}, errBeyondHighWatermark}, {Trim{1}, nil},
		{ExpireTombstones{99}, nil}, {ExpireTombstones{2}, nil}, {Place{5}, nil}, {Place{3}, nil}, {EndRestore{}, nil},
	} {
		decoded, err := DecodeCommand(EncodeCommand(step.command))
		if err == nil {
			err = s.ApplyCommand(next(4), decoded)
		}
		if !errors.Is(err, step.want) {
			t.Fatalf("%v gave %v, want %v", step.command, err, step.want)
		}
	}

	restored, err := Restore(s.Checkpoint())
	if err != nil || !bytes.Equal(restored.Checkpoint(), s.Checkpoint()) {
		t.Fatalf("the checkpoint does not read back: %v", err)
	}
	if restored.LogStart() != 4 || restored.TombstonesBefore() != 9 || restored.PlacementEpoch() != 5 {
		t.Fatalf("log start %d, tombstones before %d, placement epoch %d", restored.LogStart(), restored.TombstonesBefore(), restored.PlacementEpoch())
	}
	// A consumer whose records are gone must not take the answer for a log that was cut back.
	if term, _ := restored.EpochAt(4); term != 3 || len(restored.epochs) != 2 || restored.EpochEnd(2) != 4 || restored.EpochEnd(3) != 6 {
		t.Fatalf("the epochs are %v", restored.epochs)
	}
}
