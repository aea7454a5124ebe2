package security

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/testcluster"
)

// runAs runs the client with a user's certificate.
func runAs(t *testing.T, c *testcluster.Cluster, user, stdin string, args ...string) testcluster.Result {
	t.Helper()
	cert, key := c.UserCertificate(user)
	cmd := c.Command(append(args, "--tls-cert", cert, "--tls-key", key)...)
	cmd.Stdin = strings.NewReader(stdin)
	return testcluster.Run(t, cmd)
}

// testJobs runs the client with just the rights that the manual gives for each job. It must not
// even try anything else, as that would fill the audit log with denials that mean nothing.
func testJobs(t *testing.T, c *testcluster.Cluster) {
	root := dialAs(t, c, testcluster.Admin)
	s, user := newScene(root), newName("user")
	for _, job := range []struct {
		line  string
		needs []need
		shows string
	}{
		{"topic create NAME", needs(onTopic(access.Create)), `Created topic "NAME".`},
		{"topic alter NAME --set max.message.bytes=1000", needs(onTopic(access.AlterConfigs), onTopic(access.Describe)), ""},
		{"produce NAME", needs(onTopic(access.Write)), "300 records"}, // in batches that fit
		{"produce NAME --transactional-id NAME", needs(onTopic(access.Write), onID(access.Write)), "300 records"},
		{"topic alter NAME --partitions 2", needs(onTopic(access.Alter)), ""},
		{"topic describe NAME", needs(onTopic(access.Describe)), "2 partitions"},
		{"consume NAME --last 1 --until-end", needs(onTopic(access.Read)), "a record"},
		{"consume NAME --group NAME --until-end", needs(onTopic(access.Read), onGroup(access.Read)), "600 messages"},
		{"group describe", needs(onTopic(access.Describe), onGroup(access.Describe)), "601"},
		{"group reset NAME --topic NAME --to 5", needs(onTopic(access.Read), onGroup(access.Read)), ""},
		{"group delete NAME", needs(onGroup(access.Delete)), ""},
		{"transaction describe NAME", needs(onID(access.Describe)), "CompleteCommit"},
		{"topic trim NAME --partition 0 --before 5", needs(onTopic(access.Delete)), "Removed 5"},
		{"topic move NAME --partition 0 --to 1", needs(onTopic(access.Describe), onCluster(access.Alter)), ""},
		{"topic delete NAME", needs(onTopic(access.Delete)), ""},
	} {
		var rights []right
		for _, n := range job.needs {
			rights = append(rights, n.in(s))
		}
		root.must(granting(user, rights...))
		got := runAs(t, c, user, strings.Repeat("a record\n", 300), strings.Fields(strings.ReplaceAll(job.line, "NAME", s.name))...)
		if got.ExitCode != 0 || !strings.Contains(got.Stdout+got.Stderr, strings.ReplaceAll(job.shows, "NAME", s.name)) {
			t.Fatalf("%s with %v: %v", job.line, rights, got)
		}
		root.must(revoking(user))
	}
	wantLogged(t, c, "deleted a topic", "principal=User:"+user)
	for line := range strings.Lines(c.Node(1).Log()) {
		if strings.Contains(line, "denied: principal=User:"+user) {
			t.Errorf("the client asked for more than it needs: %s", line)
		}
	}

	// Whoever may list all groups sees those that they may describe, and no failure.
	seen, unseen := newScene(root, topic, offset), newScene(root, topic, offset)
	root.must(granting(user, onCluster(access.Describe).in(seen), onGroup(access.Describe).in(seen), onTopic(access.Describe).in(seen)))
	if got := runAs(t, c, user, "", "group", "describe"); got.ExitCode != 0 || !strings.Contains(got.Stdout, seen.name) || strings.Contains(got.Stdout, unseen.name) {
		t.Errorf("group describe: %v", got)
	}
}

func testBackupAndRestore(t *testing.T, c *testcluster.Cluster) {
	root, dir := dialAs(t, c, testcluster.Admin), t.TempDir()
	s, other := newScene(root, topic, record, record, offset), newScene(root, topic, record)
	commit := s.offsetCommit().(*kmsg.OffsetCommitRequest)
	commit.Topics[0].Partitions[0].Offset = 1
	root.must(commit)
	commit.Group = other.name
	root.must(commit)

	run := func(user string, exitCode int, says string, args ...string) testcluster.Result {
		t.Helper()
		got := runAs(t, c, user, "", args...)
		if got.ExitCode != exitCode || !strings.Contains(got.Stderr, says) {
			t.Fatalf("%s: want exit code %d and %q, got %v", args, exitCode, says, got)
		}
		return got
	}
	onTheCluster := []right{onCluster(access.Describe).in(s), onCluster(access.ClusterAction).in(s)}
	saver := newUser(t, c, append(onTheCluster, onTopic(access.Read).in(s), onTopic(access.DescribeConfigs).in(s), onGroup(access.Describe).in(s))...).name
	run(saver, 1, "TOPIC_AUTHORIZATION_FAILED", "backup", dir, "--topic", other.name)
	taken := run(saver, 0, `may not describe group "`+other.name, "backup", dir)
	if !strings.Contains(taken.Stdout, s.name) || strings.Contains(taken.Stdout, other.name) {
		t.Fatalf("the backup has %s", taken.Stdout)
	}

	// A topic that can no longer be seen must not be taken for deleted, and pruned.
	root.must(revoking(saver))
	root.must(granting(saver, onTheCluster...))
	run(saver, 0, "may no longer describe topic", "backup", dir, "--prune")

	root.must(s.deleteTopics())
	restorer := newName("user")
	root.must(granting(restorer, onCluster(access.Describe).in(s), onGroup(access.Read).in(s),
		onTopic(access.Create).in(s), onTopic(access.Read).in(s), onTopic(access.DescribeConfigs).in(s)))
	run(restorer, 1, "lacks the permission write", "restore", dir)
	root.must(granting(restorer, onTopic(access.Write).in(s)))
	run(restorer, 0, "", "restore", dir)
	if got := run(restorer, 0, "", "consume", s.name, "--group", s.name, "--until-end"); got.Stdout != "v\n" {
		t.Errorf("from its position at offset 1 of 2, the group read %q", got.Stdout)
	}
}
