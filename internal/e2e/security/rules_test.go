package security

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/testcluster"
)

// testFilters holds DescribeAcls and DeleteAcls to Kafka's ResourcePatternFilter and AccessControlEntryFilter.
func testFilters(t *testing.T, c *testcluster.Cluster) {
	const (
		literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
		match             = kmsg.ACLResourcePatternTypeMatch
	)
	type filter = kmsg.DeleteACLsRequestFilter
	root, user := dialAs(t, c, testcluster.Admin), newName("user")
	// Each rule has a host of its own, whose last digit stands for it below.
	create := granting(user,
		right{access.Read, access.Topic("pay")}, right{access.Read, access.Topic("pay")}, right{access.All, access.Topic("*")},
		right{access.Write, access.Topic("payments")}, right{access.Read, access.Group("pay")},
	)
	create.Creations[1].ResourcePatternType, create.Creations[3].PermissionType = prefixed, kmsg.ACLPermissionTypeDeny
	for i := range create.Creations {
		create.Creations[i].Host = fmt.Sprint("127.0.0.", i)
	}
	digits := func(hosts []string) string {
		slices.Sort(hosts)
		return strings.ReplaceAll(strings.Join(hosts, ""), "127.0.0.", "")
	}
	described := func(f filter) string {
		var hosts []string
		for _, r := range root.must(describing(f)).(*kmsg.DescribeACLsResponse).Resources {
			for _, a := range r.ACLs {
				hosts = append(hosts, a.Host)
			}
		}
		return digits(hosts)
	}
	for _, test := range []struct {
		want   string
		narrow func(*filter)
	}{
		{"01234", func(*filter) {}},
		{"014", func(f *filter) { f.ResourceName = new("pay") }},
		{"04", func(f *filter) { f.ResourceName, f.ResourcePatternType = new("pay"), literal }},
		{"1", func(f *filter) { f.ResourcePatternType = prefixed }},
		{"123", func(f *filter) { f.ResourceName, f.ResourcePatternType = new("payments"), match }},
		{"01234", func(f *filter) { f.ResourcePatternType = match }},
		{"2", func(f *filter) { f.ResourceName = new("*") }},
		{"2", func(f *filter) { f.Operation = kmsg.ACLOperationAll }},
		{"", func(f *filter) { f.Operation = kmsg.ACLOperationDescribe }},
		{"3", func(f *filter) { f.PermissionType = kmsg.ACLPermissionTypeDeny }},
		{"4", func(f *filter) { f.ResourceType = kmsg.ACLResourceTypeGroup }},
		{"", func(f *filter) { f.ResourceType = kmsg.ACLResourceTypeDelegationToken }},
		{"", func(f *filter) { f.Host = new("*") }},
		{"", func(f *filter) { f.ResourceName = new("") }},
	} {
		root.must(create)
		f := rulesOf(user)
		test.narrow(&f)
		listed := described(f)
		var deleted []string
		for _, r := range root.must(&kmsg.DeleteACLsRequest{Filters: []filter{f}}).(*kmsg.DeleteACLsResponse).Results[0].MatchingACLs {
			deleted = append(deleted, r.Host)
		}
		if left := described(rulesOf(user)); listed != test.want || digits(deleted) != test.want || len(left) != 5-len(test.want) {
			t.Errorf("%s lists %q, deletes %q and leaves %q; want %q", text(f), listed, digits(deleted), left, test.want)
		}
	}

	// Version 0 knows only literal rules.
	old := dialAs(t, c, testcluster.Admin)
	old.versions[kmsg.DeleteACLs.Int16()] = 0
	if old.must(revoking(user)); described(rulesOf(user)) != "1" {
		t.Errorf("version 0 left %q", described(rulesOf(user)))
	}

	// What is invalid fails alone, and an unknown value is not "any".
	create.Creations[0].Operation, create.Creations[2].ResourceName = kmsg.ACLOperationAny, ""
	wantErrors(t, "invalid rules", root.ask(create), kerr.InvalidRequest)
	unknown, group := rulesOf(user), rulesOf(user)
	unknown.Operation, group.ResourceType = kmsg.ACLOperationUnknown, kmsg.ACLResourceTypeGroup
	wantErrors(t, "describing the unknown", root.ask(describing(unknown)), kerr.InvalidRequest)
	results := root.ask(&kmsg.DeleteACLsRequest{Filters: []filter{unknown, group}}).(*kmsg.DeleteACLsResponse).Results
	if results[0].ErrorCode != kerr.InvalidRequest.Code || len(results[1].MatchingACLs) != 1 {
		t.Errorf("deleting the unknown: got %s", text(results))
	}
	wantErrors(t, "too many filters", root.ask(revoking(slices.Repeat([]string{user}, 1001)...)), kerr.PolicyViolation)
	bulky := right{access.Read, access.Resource{Type: access.GroupType, Name: strings.Repeat("<", 1024)}} // stored as \u003c
	wantErrors(t, "too large a change", root.ask(granting(user, slices.Repeat([]right{bulky}, 1400)...)), kerr.PolicyViolation)
	if left := described(rulesOf(user)); left != "13" {
		t.Errorf("rules %q are left", left)
	}
}

func testACLCommand(t *testing.T, c *testcluster.Cluster) {
	want := func(line string, rules ...string) {
		t.Helper()
		var printed []access.Rule
		testcluster.Must(t, json.Unmarshal([]byte(c.MustRun(t, "", strings.Fields("acl "+line+" --format json")...)), &printed))
		got := []string{}
		for _, r := range printed {
			got = append(got, r.String())
		}
		if !slices.Equal(got, rules) || printed == nil {
			t.Errorf("acl %s: got %q, want %q", line, got, rules)
		}
	}
	const (
		read   = `allow User:ann from * to read literal topic "cli.a"`
		write  = `allow User:ann from * to write literal topic "cli.a"`
		group  = `allow User:ann from * to read literal group "cli"`
		id     = `allow User:ann from * to write literal transactional-id "cli"`
		denial = `deny User:* from ::1 to delete prefixed topic "cli."`
	)
	want("add --user User:ann --producer --consumer --topic cli.a --group cli --transactional-id cli", read, write, group, id)
	want("add --user * --deny --operation Delete --topic cli. --prefixed --host ::1", denial)
	want("list --user ann --topic cli.a", denial, read, write)
	want("remove --user ann --producer --topic cli.a", write)
	if got := c.Run("", "acl", "remove", "--user", "*", "--operation", "delete", "--topic", "cli.a"); got.ExitCode != 1 || !strings.Contains(got.Stderr, "no such rule") {
		t.Errorf("removing a rule that is not there: %v", got)
	}
	want("remove --topic cli.a --all", read)
	want("remove --user ann --all", group, id)
	want("remove --user ann --all --if-exists")
	if got := strings.Fields(c.MustRun(t, "", "acl", "remove", "--all", "--topic", "cli.", "--prefixed")); strings.Join(got[7:], " ") != "topic cli. prefixed User:* ::1 deny delete" {
		t.Errorf("the table has %q", got)
	}
}
