package settings

import (
	"net/url"
	"strconv"
	"time"

	"highwater/internal/units"
)

// Monitor holds the settings of alerts that no topic overrides.
type Monitor struct {
	Interval      time.Duration
	ClearAfter    time.Duration
	NodeDown      time.Duration // or Unlimited
	DiskFreeRatio float64
	DamageLinger  time.Duration

	WebhookURL     Secret
	WebhookTimeout time.Duration
}

// Secret is a value that must not be shown. Printing one gives nothing away.
type Secret string

func (Secret) String() string { return "[hidden]" }

// GoString is String, for the verb %#v.
func (s Secret) GoString() string { return s.String() }

// Alerts holds a topic's thresholds. Unlimited turns an alert off, and so does a ratio of 0.
type Alerts struct {
	NoLeader, UnderReplicated, BelowMinInSync time.Duration
	Stall, Gap                                time.Duration
	GapRecords                                int64
	ConsumerWindow                            time.Duration
	RetentionRatio                            float64
	TransactionOpen                           time.Duration
}

func threshold(field *time.Duration) value {
	return orUnlimited(field, millis(field, time.Millisecond, forever))
}

var monitorTable = table[Node]{
	{
		key: "monitor.interval.ms", initial: "1s",
		doc:  "How often a node looks at its replicas and judges the alerts. With thousands of replicas it looks less often.",
		bind: func(n *Node) value { return millis(&n.Monitor.Interval, 10*time.Millisecond, time.Minute) },
	},
	{
		key: "alert.clear.ms", initial: "10s",
		doc:  "How long all must be well before an alert clears.",
		bind: func(n *Node) value { return millis(&n.Monitor.ClearAfter, 0, units.Day) },
	},
	{
		key: "alert.node.down.ms", initial: "6s",
		doc:  "How long a node may count as down before an alert fires.",
		bind: func(n *Node) value { return threshold(&n.Monitor.NodeDown) },
	},
	{
		key: "alert.disk.free.ratio", initial: "0.1",
		doc:  "The share of the disk that must be free. Below it, or below twice log.disk.min.free.bytes, an alert fires.",
		bind: func(n *Node) value { return fraction(&n.Monitor.DiskFreeRatio) },
	},
	{
		key: "alert.damage.linger.ms", initial: "10m",
		doc:  "How long the alert about damage stays after the repair.",
		bind: func(n *Node) value { return millis(&n.Monitor.DamageLinger, 0, forever) },
	},
	{
		key: "alert.webhook.url", initial: "",
		doc:  "Where to POST each alert when it fires and when it clears. It is never shown or logged.",
		bind: func(n *Node) value { return secretURL(&n.Monitor.WebhookURL) },
	},
	{
		key: "alert.webhook.timeout.ms", initial: "5s",
		doc:  "How long one call of the webhook may take.",
		bind: func(n *Node) value { return millis(&n.Monitor.WebhookTimeout, 10*time.Millisecond, time.Minute) },
	},
}

func alertRow(key, initial, doc string, bind func(*Alerts) value) setting[Topic] {
	return setting[Topic]{key: key, nodeKey: key, initial: initial, doc: doc, bind: func(t *Topic) value { return bind(&t.Alerts) }}
}

var alertTable = table[Topic]{
	alertRow("alert.no.leader.ms", "10s", "How long a partition may be without a leader before an alert fires.",
		func(a *Alerts) value { return threshold(&a.NoLeader) }),
	alertRow("alert.under.replicated.ms", "30s", "How long a replica may be out of sync before an alert fires.",
		func(a *Alerts) value { return threshold(&a.UnderReplicated) }),
	alertRow("alert.min.insync.ms", "10s", "How long a partition may be below min.insync.replicas before an alert fires.",
		func(a *Alerts) value { return threshold(&a.BelowMinInSync) }),
	alertRow("alert.hw.stall.ms", "15s", "How long the high watermark may stand still below the log end before an alert fires.",
		func(a *Alerts) value { return threshold(&a.Stall) }),
	alertRow("alert.hw.gap.records", "1000000", "How far the log end may be ahead of the high watermark.",
		func(a *Alerts) value {
			return orUnlimited(&a.GapRecords, number(&a.GapRecords, 1, 0, maxSize, parseCount, formatCount))
		}),
	alertRow("alert.hw.gap.ms", "15s", "How long it may be further ahead before an alert fires.",
		func(a *Alerts) value { return threshold(&a.Gap) }),
	alertRow("alert.consumer.window.ms", "5m", "The time over which a group is judged to be stalled or falling behind. It must exceed the time between the group's commits.",
		func(a *Alerts) value { return threshold(&a.ConsumerWindow) }),
	alertRow("alert.retention.ratio", "0.8", "The share of retention's limits that a group's unread records may reach before an alert fires. 0 is no alert.",
		func(a *Alerts) value { return fraction(&a.RetentionRatio) }),
	alertRow("alert.transaction.open.ms", "5m", "How long a transaction may be open before an alert fires.",
		func(a *Alerts) value { return threshold(&a.TransactionOpen) }),
}

func parseCount(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }

func formatCount(n int64) string { return strconv.FormatInt(n, 10) }

func secretURL(field *Secret) value {
	return value{
		kind:    KindPassword,
		allowed: "an http:// or https:// URL, or nothing",
		set: func(text string) bool {
			u, err := url.Parse(text)
			ok := text == "" || err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
			if ok {
				*field = Secret(text)
			}
			return ok
		},
		get: func() string {
			if *field == "" {
				return ""
			}
			return field.String()
		},
	}
}
