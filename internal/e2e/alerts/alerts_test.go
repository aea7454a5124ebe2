package alerts

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

// oddGroup would clear a terminal, and run a command in a shell.
const oddGroup = "-it's\x1b[2J\n$(true)"

// scene is one cluster that goes through every kind of trouble. Its thresholds are short, and those
// of the topics that are to be in trouble shorter still.
type scene struct {
	*testcluster.Cluster
	hook *receiver
}

func TestAlertsFireAndClear(t *testing.T) {
	t.Parallel()
	s := scene{hook: newReceiver(t)}
	var options []testcluster.Option
	for key, value := range map[string]string{
		"alert.webhook.url": s.hook.url, "monitor.interval.ms": "50", "alert.clear.ms": "200", "alert.node.down.ms": "500",
		"alert.disk.free.ratio": "0", "alert.damage.linger.ms": "500", "alert.consumer.window.ms": "4s", "alert.hw.stall.ms": "4s",
		"alert.no.leader.ms": "4s", "alert.under.replicated.ms": "4s", "replica.lag.time.max.ms": "2s",
		"raft.election.timeout.ms": "2s", "leader.imbalance.check.interval.seconds": "1", "log.retention.check.interval.ms": "1h",
	} {
		options = append(options, testcluster.Set(key, value))
	}
	s.Cluster = testcluster.Start(t, options...)

	var cases sync.WaitGroup // not t.Parallel, which would run only as many at once as there are cores
	for name, run := range map[string]func(*testing.T){
		"healthy": s.healthy, "stalled": s.stalled, "behind": s.behind, "expiring": s.expiring, "damage": s.damage,
		"transaction": s.transaction,
	} {
		cases.Go(func() { t.Run(name, run) })
	}
	cases.Wait()
	for _, c := range s.hook.all() {
		if !strings.HasPrefix(c.Alert.Places[0].Topic, "ill-") {
			t.Errorf("what is healthy raised %+v", c.Alert)
		}
	}
	if !t.Failed() {
		s.loseNodes(t)
	}
}

// healthy keeps a topic and a group busy for longer than any threshold, through a handover and a move.
func (s scene) healthy(t *testing.T) {
	s.CreateTopic("busy", 6, 2)
	s.CreateTopic("idle", 1, 3)
	client := s.Kafka(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(0))
	commit(t, client, "sleeper", "idle", write(t, client, "idle", 3))

	reader := s.Kafka(kgo.ConsumerGroup("workers"), kgo.ConsumeTopics("busy"), kgo.AutoCommitInterval(300*time.Millisecond),
		kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond))
	ctx, cancel := context.WithCancel(t.Context())
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel()
	reading.Go(func() {
		for ctx.Err() == nil {
			reader.PollFetches(ctx)
		}
	})
	var written int64
	for began, round := time.Now(), 0; time.Since(began) < 5*time.Second || round <= 20; round++ {
		write(t, client, "busy", 60)
		written += 60
		switch round {
		case 5:
			s.MustRun(t, "", "topic", "move", "busy", "--partition", "0", "--to", "3,2,1")
		case 10:
			s.CreateTopic("fresh", 12, 3)
		case 20:
			s.MustRun(t, "", "topic", "move", "busy", "--partition", "1", "--to", fmt.Sprint(s.Others(s.Leader("busy", 1))[0].ID))
		}
		time.Sleep(30 * time.Millisecond) // the pace of the load
	}
	testcluster.Eventually(t, "the group to have read all", func() error {
		offsets, err := kadm.NewClient(client).FetchOffsets(ctx, "workers")
		var read int64
		offsets.Each(func(o kadm.OffsetResponse) { read += o.At })
		if err != nil || read != written {
			return fmt.Errorf("it has read %d of %d: %w", read, written, err)
		}
		return nil
	})
	reader.Close()
}

func (s scene) stalled(t *testing.T) {
	s.CreateTopic("ill-stalled", 1, 3, "alert.consumer.window.ms=500")
	client := s.Kafka()
	end := write(t, client, "ill-stalled", 10)
	commit(t, client, oddGroup, "ill-stalled", 3)
	alert := s.hook.await(t, "firing", admin.AlertConsumerStalled, ofGroup(oddGroup, "ill-stalled"))
	if !strings.Contains(alert.Summary, "ill-stalled-0, 7 records") {
		t.Errorf("the summary is %q", alert.Summary)
	}
	shown := s.Run("", "cluster", "health")
	if shown.ExitCode != 1 || !strings.Contains(shown.Stdout, `Group "-it's\x1b[2J\n$(true)" has stopped`) || strings.Contains(shown.Stdout, "\x1b") {
		t.Errorf("cluster health: %v", shown)
	}

	// The next step works as it is printed.
	_, printed, _ := strings.Cut(testcluster.Run(t, testcluster.ClientCommand(t, "cluster", "health", "-b", s.Node(1).Addr)).Stdout, "highwater group describe")
	printed, _, _ = strings.Cut(printed, "\n")
	pasted := testcluster.Command("bash", "-ec", `highwater() { "$0" "$@"; }; `+alert.Command+"; highwater group describe"+printed, testcluster.ClientCommand(t).Path)
	if result := testcluster.Run(t, pasted); result.ExitCode != 0 || !strings.Contains(result.Stdout, "ill-stalled") {
		t.Errorf("%s: %v", alert.Command, result)
	}
	commit(t, client, oddGroup, "ill-stalled", end)
	s.hook.await(t, "resolved", admin.AlertConsumerStalled, alert.Subject)
}

func (s scene) behind(t *testing.T) {
	s.CreateTopic("ill-behind", 1, 3, "alert.consumer.window.ms=1500")
	client, subject := s.Kafka(kgo.ProducerLinger(0)), ofGroup("slow", "ill-behind")
	var end int64
	testcluster.Eventually(t, "the group to be falling behind", func() error {
		end = write(t, client, "ill-behind", 20)
		commit(t, client, "slow", "ill-behind", end/4)
		if !slices.ContainsFunc(s.hook.all(), func(c call) bool { return c.Alert.Kind == admin.AlertConsumerBehind && c.Alert.Subject == subject }) {
			return fmt.Errorf("it is at %d of %d", end/4, end)
		}
		return nil
	})
	commit(t, client, "slow", "ill-behind", end)
	s.hook.await(t, "resolved", admin.AlertConsumerBehind, subject)
}

func (s scene) expiring(t *testing.T) {
	s.CreateTopic("ill-expiring", 1, 3, "retention.ms=1h", "alert.consumer.window.ms=-1")
	client, subject := s.Kafka(), ofGroup("late", "ill-expiring")
	old := &kgo.Record{Topic: "ill-expiring", Timestamp: time.Now().Add(-50 * time.Minute)}
	testcluster.Must(t, client.ProduceSync(t.Context(), old).FirstErr())
	commit(t, client, "late", "ill-expiring", 0)
	if alert := s.hook.await(t, "firing", admin.AlertUnreadExpiring, subject); !strings.Contains(alert.Summary, "1 record and ") {
		t.Errorf("the summary is %q", alert.Summary)
	}
	s.MustRun(t, "", "topic", "alter", "ill-expiring", "--set", "retention.groups=late")
	s.hook.await(t, "resolved", admin.AlertUnreadExpiring, subject)
}

// transaction also leaves a group before an aborted record and two markers, where it has nothing to read.
func (s scene) transaction(t *testing.T) {
	s.CreateTopic("ill-open", 1, 3, "alert.transaction.open.ms=300")
	s.CreateTopic("marked", 1, 3, "alert.consumer.window.ms=100")
	client := s.Kafka(kgo.TransactionalID("payer"))
	testcluster.Must(t, client.BeginTransaction())
	end := write(t, client, "marked", 1)
	testcluster.Must(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	commit(t, s.Kafka(), "exact", "marked", end)
	testcluster.Must(t, client.BeginTransaction())
	write(t, client, "marked", 1)
	write(t, client, "ill-open", 1)
	s.hook.await(t, "firing", admin.AlertTransactionOpen, ofTopic("ill-open"))
	testcluster.Must(t, client.EndTransaction(t.Context(), kgo.TryAbort))
	s.hook.await(t, "resolved", admin.AlertTransactionOpen, ofTopic("ill-open"))
}

func (s scene) damage(t *testing.T) {
	s.CreateTopic("ill-damaged", 1, 3, "segment.bytes=4096")
	client := s.Kafka(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	for range 4 {
		write(t, client, "ill-damaged", 30)
	}
	s.WaitInSync("ill-damaged")
	victim := s.Others(s.Leader("ill-damaged", 0))[0]
	segments, err := filepath.Glob(filepath.Join(victim.Dir, "ill-damaged-0", "*.log"))
	testcluster.Must(t, err)
	data, err := os.ReadFile(segments[0])
	testcluster.Must(t, err)
	file, err := os.OpenFile(segments[0], os.O_WRONLY, 0)
	testcluster.Must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("!"), int64(bytes.Index(data, []byte("<record"))))
	testcluster.Must(t, err)

	s.MustRun(t, "", "cluster", "scrub", "--topic", "ill-damaged")
	if alert := s.hook.await(t, "firing", admin.AlertDamage, ofNode(victim.ID)); !strings.Contains(alert.Cause, ".log is damaged") {
		t.Errorf("the cause is %q", alert.Cause)
	}
	s.hook.await(t, "resolved", admin.AlertDamage, ofNode(victim.ID))
}

// loseNodes kills the keeper and then another node, and brings both back.
func (s scene) loseNodes(t *testing.T) {
	keeper := s.Node(health(t, s.Cluster, s.Node(1)).JudgedBy)
	second, last := s.Others(keeper)[0], s.Others(keeper)[1]
	s.place(t, "lone", []*testcluster.Node{keeper}, "alert.no.leader.ms=300")
	s.place(t, "strict", []*testcluster.Node{keeper, second, last}, "min.insync.replicas=3", "alert.min.insync.ms=300",
		"alert.under.replicated.ms=300", "alert.consumer.window.ms=500", "alert.no.leader.ms=-1")
	s.place(t, "pair", []*testcluster.Node{last, second}, "alert.hw.stall.ms=300", "alert.hw.gap.ms=300", "alert.hw.gap.records=5")
	client, hasty := s.Kafka(), s.Kafka(kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	write(t, hasty, "pair", 1)
	end := write(t, client, "strict", 10)
	commit(t, client, "stuck", "strict", 1)
	stalled := s.hook.await(t, "firing", admin.AlertConsumerStalled, ofGroup("stuck", "strict"))

	type trouble struct {
		kind    admin.AlertKind
		subject admin.Subject
	}
	troubles := []trouble{
		{admin.AlertNodeDown, ofNode(keeper.ID)}, {admin.AlertNoLeader, ofTopic("lone")},
		{admin.AlertBelowMinInSync, ofTopic("strict")}, {admin.AlertUnderReplicated, ofNode(keeper.ID)},
	}
	expect := func(status string) {
		for _, each := range troubles {
			s.hook.await(t, status, each.kind, each.subject)
		}
	}
	// A keeper that is killed may not have told its peers of its last call.
	var repeatable []call
	kill := func(n *testcluster.Node) {
		n.Kill()
		calls := s.hook.all()
		repeatable = append(repeatable, calls[len(calls)-1])
	}
	kill(keeper)
	expect("firing")

	kill(second)
	write(t, hasty, "pair", 10)
	troubles = append(troubles, trouble{admin.AlertNodeDown, ofNode(second.ID)},
		trouble{admin.AlertHWStalled, ofTopic("pair")}, trouble{admin.AlertHWGap, ofTopic("pair")})
	expect("firing")
	alone := health(t, s.Cluster, last)
	if alone.JudgedBy != last.ID || len(alone.Down) != 2 || !slices.ContainsFunc(alone.Alerts, func(a admin.Alert) bool { return a.ID == stalled.ID }) {
		t.Errorf("without a quorum, and after two changes of leader and keeper: %+v", alone)
	}

	keeper.Start()
	second.Start("--set", "alert.disk.free.ratio=1")
	expect("resolved")
	s.hook.await(t, "firing", admin.AlertDiskLow, ofNode(second.ID))
	if slices.ContainsFunc(s.hook.all(), func(c call) bool { return c.Alert.ID == stalled.ID && c.Status == "resolved" }) {
		t.Error("the alert about the stalled group has cleared, though the group has not moved")
	}
	commit(t, client, "stuck", "strict", end)
	second.Stop()
	second.Start()
	s.hook.await(t, "resolved", admin.AlertDiskLow, ofNode(second.ID))
	s.expectPairs(t, last, repeatable)
}

// place makes a topic of one partition, and waits until the first of its nodes leads it.
func (s scene) place(t *testing.T, topic string, nodes []*testcluster.Node, settings ...string) {
	create, placed := kmsg.NewCreateTopicsRequestTopic(), kmsg.NewCreateTopicsRequestTopicReplicaAssignment()
	for _, n := range nodes {
		placed.Replicas = append(placed.Replicas, int32(n.ID))
	}
	create.Topic, create.NumPartitions, create.ReplicationFactor = topic, -1, -1
	create.ReplicaAssignment = append(create.ReplicaAssignment, placed)
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		create.Configs = append(create.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, create)
	response, err := request.RequestWith(t.Context(), s.Kafka())
	if testcluster.Must(t, err); response.Topics[0].ErrorCode != 0 {
		t.Fatalf("creating %s: %+v", topic, response.Topics[0])
	}
	testcluster.Eventually(t, "the preferred leader of "+topic, func() error {
		if leader := s.Leader(topic, 0); leader != nodes[0] {
			return fmt.Errorf("node %d leads", leader.ID)
		}
		return nil
	})
	s.WaitInSync(topic)
}

// expectPairs waits until all is well, and the webhook has heard once that each alert fired and then once that it cleared.
func (s scene) expectPairs(t *testing.T, ask *testcluster.Node, repeatable []call) {
	testcluster.Eventually(t, "every alert to clear", func() error {
		if h := health(t, s.Cluster, ask); len(h.Alerts)+len(h.Down) > 0 {
			return fmt.Errorf("%+v", h)
		}
		told, senders := map[string][]string{}, map[types.NodeID]bool{}
		for _, c := range s.hook.all() {
			repeat := slices.Contains(told[c.Alert.ID], c.Status) &&
				slices.ContainsFunc(repeatable, func(r call) bool { return r.Alert.ID == c.Alert.ID && r.Status == c.Status })
			if senders[c.SentBy] = true; !repeat {
				told[c.Alert.ID] = append(told[c.Alert.ID], c.Status)
			}
		}
		for id, statuses := range told {
			if !slices.Equal(statuses, []string{"firing", "resolved"}) {
				return fmt.Errorf("the webhook heard %v of %s", statuses, id)
			}
		}
		if len(senders) < 2 {
			return fmt.Errorf("only %v called the webhook", senders)
		}
		return nil
	})
}

// Its webhook takes connections and never answers.
func TestAKilledNodeIsNamedByDefaultSettingsDespiteADeadWebhook(t *testing.T) {
	t.Parallel()
	dead, err := net.Listen("tcp", "127.0.0.1:0")
	testcluster.Must(t, err)
	defer dead.Close()
	c := testcluster.Start(t, testcluster.Set("alert.webhook.url", "http://user:"+secret+"@"+dead.Addr().String()+"/"+secret),
		testcluster.Set("alert.webhook.timeout.ms", "200"), testcluster.Set("alert.disk.free.ratio", "0"))
	c.CreateTopic("orders", 1, 3)
	before := health(t, c, c.Node(1))
	if len(before.Alerts) > 0 {
		t.Fatalf("a new cluster has %+v", before.Alerts)
	}
	victim := c.Node(before.JudgedBy)
	victim.Kill()
	killed, asked := time.Now(), c.Others(victim)[1]
	testcluster.Eventually(t, "an alert", func() error {
		if response, err := asked.Request(t.Context(), admin.CheckHealth.Request(struct{}{})); err != nil {
			return err
		} else if h, err := admin.CheckHealth.Result(response.(*admin.Response)); err != nil || len(h.Alerts) == 0 {
			return fmt.Errorf("%+v: %w", h, err)
		}
		return nil
	})
	if took := health(t, c, asked).Alerts[0].FiredAt.Sub(killed); took > 15*time.Second {
		t.Errorf("the alert fired after %v", took)
	}
	result := c.Run("", "cluster", "health")
	if result.ExitCode != 1 || !strings.Contains(result.Stdout, fmt.Sprintf("Node %d does not answer", victim.ID)) {
		t.Errorf("cluster health: %v", result)
	}

	sender := c.Others(victim)[0]
	testcluster.Eventually(t, "the webhook's failure to be logged", func() error {
		if !strings.Contains(sender.Log(), "no answer within alert.webhook.timeout.ms") {
			return fmt.Errorf("the log is %s", sender.Log())
		}
		return nil
	})
	client := c.Kafka()
	write(t, client, "orders", 10)
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(sender.ID)}}
	response, err := request.RequestWith(t.Context(), client)
	testcluster.Must(t, err)
	configs := response.Resources[0].Configs
	url := configs[slices.IndexFunc(configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool { return c.Name == "alert.webhook.url" })]
	if url.Value != nil || !url.IsSensitive || bytes.Contains(response.AppendTo(nil), []byte(secret)) || strings.Contains(sender.Log(), secret) {
		t.Errorf("the URL is not kept secret: %+v\n%s", url, sender.Log())
	}
}
