package settings

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func described(t *testing.T, all []Description, key string) Description {
	t.Helper()
	i := slices.IndexFunc(all, func(d Description) bool { return d.Key == key })
	if i < 0 {
		t.Fatalf("%s is not described", key)
	}
	return all[i]
}

func TestValuesTakeUnitsAndComeBackPlain(t *testing.T) {
	for _, test := range []struct{ key, value, plain string }{
		{"log.cache.bytes", "64MiB", "67108864"},
		{"replica.lag.time.max.ms", "2500", "2500"},
		{"replica.lag.time.max.ms", " 1m ", "60000"},
		{"leader.imbalance.check.interval.seconds", "5", "5"},
		{"offsets.retention.minutes", "1d", "1440"},
		{"offsets.retention.minutes", "2s", "1"},
		{"auto.create.topics.enable", "TRUE", "true"},
		{"log.message.timestamp.type", "logappendtime", "LogAppendTime"},
	} {
		n := DefaultNode()
		if err := n.Set(test.key, test.value); err != nil {
			t.Fatal(err)
		}
		if d := described(t, n.Describe(), test.key); d.Value != test.plain || d.Source != SourceNode {
			t.Errorf("%s=%s is described as %+v, want %s from the node", test.key, test.value, d, test.plain)
		}
	}
}

func TestBareNumberCountsTheKeysUnit(t *testing.T) {
	n := DefaultNode()
	err := errors.Join(n.Set("raft.election.timeout.ms", "200"), n.Set("leader.imbalance.check.interval.seconds", "2"), n.Set("offsets.retention.minutes", "2"))
	if err != nil || n.ElectionTimeout != 200*time.Millisecond || n.LeaderImbalanceCheck != 2*time.Second || n.OffsetsRetention != 2*time.Minute {
		t.Errorf("got %+v, %v", n, err)
	}
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	for _, test := range []struct{ key, value, want string }{
		{"replica.lag.time.ms", "1s", "did you mean replica.lag.time.max.ms?"},
		{"segment.ms", "1s", "not a node setting; did you mean log.roll.ms?"},
		{"zookeeper.connect", "x", "`highwater-node settings` lists them all"},
		{"num.partitions", "0", "it takes 1 to 10000"},
		{"log.segment.bytes", "5s", "it takes 1KiB to 2GiB"},
		{"log.roll.ms", "1MiB", "it takes 1ms to 36500d"},
		{"log.roll.ms", "9223372036854775807", "it takes 1ms to 36500d"},
		{"auto.create.topics.enable", "yes", "it takes false or true"},
		{"log.cleanup.policy", "shred", "it takes compact, delete or compact,delete"},
	} {
		n := DefaultNode()
		if err := n.Set(test.key, test.value); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s=%s: %v; want %q", test.key, test.value, err, test.want)
		}
		if n != DefaultNode() {
			t.Errorf("%s=%s was refused, yet changed the settings", test.key, test.value)
		}
	}
}

func TestValidateComparesSettings(t *testing.T) {
	if err := DefaultNode().Validate(); err != nil {
		t.Fatal(err)
	}
	for key, value := range map[string]string{
		"socket.request.max.bytes":       "1KiB",
		"message.max.decompressed.bytes": "1KiB",
		"group.min.session.timeout.ms":   "1h",
	} {
		n := DefaultNode()
		if err := n.Set(key, value); err != nil {
			t.Fatal(err)
		}
		if err := n.Validate(); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s: %v", key, value, err)
		}
	}
}

// A copied row that still binds its neighbour's field would fail here.
func TestEachKeyHasItsOwnField(t *testing.T) {
	for i, s := range nodeTable {
		if slices.ContainsFunc(nodeTable[:i], func(other setting[Node]) bool { return other.key == s.key }) {
			t.Errorf("%s has two rows", s.key)
		}
		for _, value := range []string{"1234", "true", "false", "LogAppendTime"} {
			n := DefaultNode()
			_ = n.Set(s.key, value) // most keys refuse most of these
			for _, d := range n.Describe() {
				if d.Source != SourceDefault && d.Key != s.key {
					t.Errorf("setting %s changes %s", s.key, d.Key)
				}
			}
		}
	}
}

func TestTopicOverridesNodeOverridesDefault(t *testing.T) {
	n := DefaultNode()
	if err := errors.Join(n.Set("log.roll.ms", "1h"), n.Set("log.segment.bytes", "2MiB")); err != nil {
		t.Fatal(err)
	}
	plain, err := NormalizeTopic("segment.bytes", "1MiB")
	if err != nil {
		t.Fatal(err)
	}
	set := map[string]string{"segment.bytes": plain}

	want := DefaultNode().TopicDefaults
	want.SegmentBytes, want.SegmentAge = 1<<20, time.Hour
	if got := n.TopicDefaults.With(set); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, want := range []Description{
		{Key: "segment.bytes", Value: "1048576", Default: "1073741824", Kind: KindLong, Source: SourceTopic},
		{Key: "segment.ms", Value: "3600000", Default: "604800000", Kind: KindLong, Source: SourceNode},
		{Key: "min.insync.replicas", Value: "1", Default: "1", Kind: KindInt, Source: SourceDefault},
	} {
		got := described(t, n.TopicDefaults.Describe(set), want.Key)
		if got.Doc = ""; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func FuzzNormalizeTopic(f *testing.F) {
	for _, s := range topicTable {
		f.Add(s.key, s.initial)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		plain, err := NormalizeTopic(key, value)
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Error(err)
			}
			return
		}
		if again, err := NormalizeTopic(key, plain); err != nil || again != plain {
			t.Errorf("%s=%q became %q, and that became %q, %v", key, value, plain, again, err)
		}
	})
}

func FuzzNode(f *testing.F) {
	for row, s := range nodeTable {
		f.Add(uint16(row), s.initial)
		if kind := s.bind(new(Node)).kind; kind == KindList || kind == KindPassword {
			f.Add(uint16(row), " b, a,,b")
			f.Add(uint16(row), "https://user:word@alerts.example/hook?key=1")
		}
	}
	f.Fuzz(func(t *testing.T, row uint16, text string) {
		s, n := nodeTable[int(row)%len(nodeTable)], DefaultNode()
		plain, err := nodeTable.set(&n, "node", s.key, text)
		switch secret := s.bind(&n).kind == KindPassword; {
		case err != nil && (!errors.Is(err, ErrInvalid) || n != DefaultNode()):
			t.Errorf("%s=%q gave %v, and left %+v", s.key, text, err, n)
		case err != nil && secret:
			if other := n.Set(s.key, "no URL"); other == nil || other.Error() != err.Error() {
				t.Errorf("the error tells of the secret: %v", err)
			}
		case secret:
			if kept := n.Monitor.WebhookURL; string(kept) != strings.TrimSpace(text) || plain != "" && plain != Secret("").String() {
				t.Errorf("%q is kept as %q, and shown as %q", text, string(kept), plain)
			}
		case err == nil:
			if again, err := nodeTable.set(new(Node), "node", s.key, plain); err != nil || again != plain {
				t.Errorf("%s=%q became %q, and that became %q, %v", s.key, text, plain, again, err)
			}
		}
	})
}

func TestASettingOfANewerReleaseStopsTheRemovalOfRecords(t *testing.T) {
	for key, value := range map[string]string{"from.a.newer.release": "1", "cleanup.policy": "archive"} {
		set := map[string]string{key: value, "retention.bytes": "1", "retention.groups.policy": "remove"}
		got := DefaultNode().TopicDefaults.With(set)
		if got.Retention != Unlimited || got.RetentionBytes != Unlimited || got.RemoveConsumed || got.MinCompactionLag != forever {
			t.Errorf("with %s=%s, records are still removed: %+v", key, value, got)
		}
	}
}
