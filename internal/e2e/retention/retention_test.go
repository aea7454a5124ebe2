package retention

import (
	"strings"
	"testing"

	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
)

func TestRetentionBySizeThenByAge(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, brisk()...)
	c.CreateTopic("logs", 1, 3, "segment.bytes=8KiB", "retention.bytes=30000")
	c.MustRun(t, "", "group", "reset", "readers", "--topic", "logs", "--to", "beginning")
	produce(t, c, "logs", 0, 100)
	expectRecords(t, c, "logs", awaitLogStart(t, c, "logs", 61, 71), 100)
	awaitShrunk(t, "logs-0", 60_000, c.Nodes()...)
	c.MustRun(t, "", "consume", "logs", "--group", "readers", "--until-end")

	c.MustRun(t, "", "topic", "alter", "logs", "--set", "retention.ms=100")
	awaitLogStart(t, c, "logs", 100, 100)
	awaitShrunk(t, "logs-0", 4000, c.Nodes()...)
	c.MustRun(t, "", "topic", "alter", "logs", "--unset", "retention.ms")
	c.KillAll()
	c.StartAll()
	expectRecords(t, c, "logs", 100, 100)
	produce(t, c, "logs", 100, 110)
	if got := c.Run("", "consume", "logs", "--group", "readers", "--from", "latest", "--until-end"); got.Stdout != lines(100, 110) {
		t.Fatalf("the group did not go on at its offset: %v", got)
	}
}

func TestRetentionWaitsForItsGroupsUpToTheLimit(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, brisk()...)
	c.CreateTopic("jobs", 1, 3, "segment.bytes=8KiB", "retention.ms=1", "retention.groups=fast,slow", "retention.groups.max.bytes=50000")
	produce(t, c, "jobs", 0, 40)
	c.MustRun(t, "", "consume", "jobs", "--group", "fast", "--until-end")
	if got := c.MustRun(t, "", "consume", "jobs", "--group", "slow", "--max", "15"); got != lines(0, 15) {
		t.Fatalf("the slow group got the records %v", strings.Fields(got))
	}
	awaitLogStart(t, c, "jobs", 15, 15)
	expectRecords(t, c, "jobs", 15, 40)

	produce(t, c, "jobs", 40, 100)
	expectRecords(t, c, "jobs", awaitLogStart(t, c, "jobs", 41, 51), 100)
}

func TestANodeThatReturnsBehindTheLogStartCatchesUp(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, brisk()...)
	c.CreateTopic("logs", 1, 3, "segment.bytes=8KiB")
	produce(t, c, "logs", 0, 10)
	away, others := c.Node(1), c.Others(c.Node(1))
	away.Kill()
	produce(t, c, "logs", 10, 80)
	c.MustRun(t, "", "consume", "logs", "--group", "readers", "--max", "57")
	c.MustRun(t, "", "topic", "trim", "logs", "--partition", "0", "--before", "55")
	awaitShrunk(t, "logs-0", 40_000, others...)

	away.Start()
	c.WaitInSync("logs")
	if !strings.Contains(away.Log(), "installed the leader's checkpoint") {
		t.Fatal("it caught up by appends alone")
	}
	for _, n := range others { // until only its copies are left of those there were
		n.Kill()
		n.Wipe()
		n.Start()
		n.WaitReady()
		c.WaitRebuilt()
	}
	expectRecords(t, c, "logs", 55, 80)
	if got := c.MustRun(t, "", "consume", "logs", "--group", "readers", "--until-end"); got != lines(57, 80) {
		t.Fatalf("the group got the records %v", strings.Fields(got))
	}
}

func TestTheRetentionRunbook(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, brisk()...)
	c.CreateTopic("orders", 1, 3)
	c.CreateTopic("jobs", 1, 3)
	produce(t, c, "orders", 0, 30)
	produce(t, c, "jobs", 0, 20)

	page := runbook.Open(t, c, "retention")
	page.Run("highwater topic alter orders")
	page.Run("highwater topic trim orders")
	expectRecords(t, c, "orders", 0, 30)
	page.Run("highwater topic trim orders")
	expectRecords(t, c, "orders", 25, 30)
	page.Run("highwater topic describe orders")

	page.Run("highwater topic alter jobs")
	c.MustRun(t, "", "consume", "jobs", "--group", "billing", "--until-end")
	c.MustRun(t, "", "consume", "jobs", "--group", "audit", "--max", "12")
	awaitLogStart(t, c, "jobs", 12, 12)
	page.Until("highwater group describe", "audit", "billing")
}
