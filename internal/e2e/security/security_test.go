package security

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// TestSecurity's parts share one node, so each has names of its own, and grants nothing to all users.
func TestSecurity(t *testing.T) {
	c := testcluster.Start(t, testcluster.Nodes(1), testcluster.Secure(), testcluster.Set("pprof.enable", "true"),
		testcluster.Set("auto.create.topics.enable", "true"))
	// The first request for a coordinator makes them all, and they answer lists once they have loaded.
	root := dialAs(t, c, testcluster.Admin)
	root.must(&kmsg.FindCoordinatorRequest{CoordinatorKey: "any"})
	root.must(kmsg.NewPtrListGroupsRequest())
	root.must(kmsg.NewPtrListTransactionsRequest())
	for name, test := range map[string]func(*testing.T, *testcluster.Cluster){
		"EveryRequest": testEveryRequest, "MixedRequests": testMixedRequests, "PartialViews": testPartialViews,
		"AuthorizedOperations": testAuthorizedOperations, "Revocation": testRevocation, "DenialLog": testDenialLog,
		"Filters": testFilters, "ACLCommand": testACLCommand, "Jobs": testJobs, "BackupAndRestore": testBackupAndRestore,
		"HTTP": testHTTP,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

// right is leave to do one thing.
type right struct {
	operation access.Operation
	resource  access.Resource
}

func (r right) String() string { return fmt.Sprintf("%s on %s", r.operation, r.resource) }

func (r right) creation(user string) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceType(r.resource.Type), ResourceName: r.resource.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: access.UserPrefix + user, Host: "*", Operation: kmsg.ACLOperation(r.operation), PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func granting(user string, rights ...right) *kmsg.CreateACLsRequest {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, r := range rights {
		req.Creations = append(req.Creations, r.creation(user))
	}
	return req
}

func rulesOf(user string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		Principal: new(access.UserPrefix + user), ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func revoking(users ...string) *kmsg.DeleteACLsRequest {
	req := kmsg.NewPtrDeleteACLsRequest()
	for _, user := range users {
		req.Filters = append(req.Filters, rulesOf(user))
	}
	return req
}

func describing(f kmsg.DeleteACLsRequestFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

type user struct{ name, password string }

var serial atomic.Int64

// newName is no part of any other.
func newName(kind string) string { return fmt.Sprintf("%s-%04d", kind, serial.Add(1)) }

// newUser makes a user who has a password, and just these rights.
func newUser(t *testing.T, c *testcluster.Cluster, rights ...right) user {
	t.Helper()
	u, root := user{newName("user"), rand.Text()}, dialAs(t, c, testcluster.Admin)
	root.must(settingPassword(t, u))
	root.must(granting(u.name, rights...))
	return u
}

func settingPassword(t *testing.T, u user) *kmsg.AlterUserSCRAMCredentialsRequest {
	t.Helper()
	salted, err := access.Salt(access.SCRAMSHA512, u.password, access.DefaultIterations)
	testcluster.Must(t, err)
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
		Name: u.name, Mechanism: int8(salted.Mechanism), Iterations: int32(salted.Iterations), Salt: salted.Salt, SaltedPassword: salted.Hash,
	}}}
}

// wantLogged waits for one line of the node's log to hold all the texts.
func wantLogged(t *testing.T, c *testcluster.Cluster, texts ...string) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("a line with %q", texts), func() error {
		for line := range strings.Lines(c.Node(1).Log()) {
			if holdsAll(line, texts...) {
				return nil
			}
		}
		return errNotYet
	})
}

func holdsAll(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}
