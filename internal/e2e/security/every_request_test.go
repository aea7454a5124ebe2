package security

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/kafka"
	"highwater/internal/testcluster"
)

// row is one use of an API or of an administrative call.
type row struct {
	how     string // tells it from other rows of the API
	given   []step
	request func(*scene) kmsg.Request
	// needs are each necessary, and together enough.
	needs []need
	// fails is what the request meets once it is allowed, where one node cannot do it.
	fails *kerr.Error
	// changes says that the request changes the scene, and logs is its line in the audit log.
	changes bool
	logs    string
	// lists says that a lack of rights leaves the scene out of the answer, and is no error.
	lists bool
	// denial is the error without the rights, if it is not that of the resource.
	denial *kerr.Error
	// beforeLogin says that a stranger gets an answer.
	beforeLogin bool
}

// need is a right on the scene's resource of a type.
type need struct {
	operation access.Operation
	kind      access.ResourceType
}

func onTopic(op access.Operation) need   { return need{op, access.TopicType} }
func onGroup(op access.Operation) need   { return need{op, access.GroupType} }
func onID(op access.Operation) need      { return need{op, access.TransactionalIDType} }
func onCluster(op access.Operation) need { return need{op, access.ClusterType} }

func (n need) in(s *scene) right {
	if n.kind == access.ClusterType {
		return right{n.operation, access.Cluster()}
	}
	return right{n.operation, access.Resource{Type: n.kind, Name: s.name}}
}

// nearMisses are the other rights on the resource, but for those that imply this one. So a handler
// that asks for the wrong operation is found out.
func (n need) nearMisses(s *scene) (rights []right) {
	impliedBy := map[access.Operation][]access.Operation{
		access.Describe:        {access.Read, access.Write, access.Delete, access.Alter},
		access.DescribeConfigs: {access.AlterConfigs},
	}
	for _, op := range n.kind.Operations() {
		if op != n.operation && !slices.Contains(impliedBy[n.operation], op) {
			rights = append(rights, need{op, n.kind}.in(s))
		}
	}
	return rights
}

var denials = map[access.ResourceType]*kerr.Error{
	access.TopicType: kerr.TopicAuthorizationFailed, access.GroupType: kerr.GroupAuthorizationFailed,
	access.ClusterType: kerr.ClusterAuthorizationFailed, access.TransactionalIDType: kerr.TransactionalIDAuthorizationFailed,
}

func nameOf(req kmsg.Request) string {
	if call, ok := req.(*admin.Request); ok {
		return string(call.Method)
	}
	return kmsg.NameForKey(req.Key())
}

// cast is the users of the table, whose rights change from row to row.
type cast struct {
	cluster               *testcluster.Cluster
	root, nobody, allowed *conn
	lacking               []*conn // one for each need of a row
}

func testEveryRequest(t *testing.T, c *testcluster.Cluster) {
	users := cast{cluster: c, root: dialAs(t, c, testcluster.Admin), nobody: dialAs(t, c, "nobody"), allowed: dialAs(t, c, "allowed")}
	for i := range 4 {
		users.lacking = append(users.lacking, dialAs(t, c, fmt.Sprint("lacking-", i)))
	}
	covered := map[string]bool{}
	for _, r := range slices.Concat(recordRows, topicRows, groupRows, transactionRows, clusterRows, accessRows, adminRows) {
		name := nameOf(r.request(&scene{t: t}))
		covered[name] = true
		t.Run(strings.TrimSpace(name+" "+r.how), func(t *testing.T) { users.try(t, r) })
	}

	var served []string
	for key := range users.root.versions {
		if key != admin.Key {
			served = append(served, kmsg.NameForKey(key))
		}
	}
	for _, method := range kafka.AdminMethods() {
		served = append(served, string(method))
	}
	for _, name := range served {
		if !covered[name] {
			t.Errorf("the node serves %s, and the table has no row for it", name)
		}
	}
}

func (u cast) try(t *testing.T, r row) {
	s := newScene(u.root.in(t), r.given...)
	u.grant(s, r.needs)
	before := s.state()

	u.tryStranger(s, r)
	if len(r.needs) > 0 {
		u.tryNobody(s, r)
	}
	for i, n := range r.needs {
		resp := u.lacking[i].in(t).ask(r.request(s))
		switch without := "without " + n.in(s).String(); {
		case r.lists:
			if wantErrors(t, without, resp); strings.Contains(text(resp), s.name) {
				t.Errorf("%s, the list has it: %s", without, text(resp))
			}
		case r.denial != nil:
			wantErrors(t, without, resp, r.denial)
		default:
			wantErrors(t, without, resp, denials[n.kind])
		}
	}
	if after := s.state(); after != before {
		t.Fatalf("denied requests changed\n%s\ninto\n%s", before, after)
	}

	resp := u.allowed.in(t).ask(r.request(s))
	if wantErrors(t, "with the rights", resp, r.fails); t.Failed() {
		return
	}
	if r.lists && !strings.Contains(text(resp), s.name) {
		t.Errorf("with the rights, the list lacks %s: %s", s.name, text(resp))
	}
	if r.changes { // which also shows that the state would have given a denied change away
		testcluster.Eventually(t, "the allowed request to take effect", func() error {
			if s.state() == before {
				return errNotYet
			}
			return nil
		})
	}
	if r.logs != "" {
		wantLogged(t, u.cluster, append(strings.Split(strings.ReplaceAll(r.logs, "NAME", s.name), ": "), "principal=User:allowed host=127.0.0.1")...)
	}
}

// grant gives the users their rights for one row.
func (u cast) grant(s *scene, needs []need) {
	all, names := kmsg.NewPtrCreateACLsRequest(), []string{u.allowed.user}
	for i, n := range needs {
		all.Creations = append(all.Creations, n.in(s).creation(u.allowed.user))
		rights := n.nearMisses(s)
		for _, other := range slices.Concat(needs[:i], needs[i+1:]) {
			rights = append(rights, other.in(s))
		}
		all.Creations, names = append(all.Creations, granting(u.lacking[i].user, rights...).Creations...), append(names, u.lacking[i].user)
	}
	s.root.must(all)
	s.t.Cleanup(func() { s.root.must(revoking(names...)) })
}

// tryStranger asks without a login. As in Kafka, that just ends the connection.
func (u cast) tryStranger(s *scene, r row) {
	stranger, req := dial(s.t, u.cluster, u.cluster.TLS()), r.request(s)
	stranger.send(req)
	resp, err := stranger.receive(req)
	switch closed := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); {
	case r.beforeLogin && err != nil:
		s.t.Errorf("without a login: %v", err)
	case !r.beforeLogin && !closed:
		s.t.Errorf("without a login: got %s and %v, want a closed connection", text(resp), err)
	}
}

// tryNobody asks with no right at all, about the scene and about what does not exist. Only the name
// may differ between the answers, and a name that was not in the request may not be in them.
func (u cast) tryNobody(s *scene, r row) {
	ghost := s.ghost()
	resp := u.nobody.in(s.t).ask(r.request(s))
	errs := errorsIn(resp)
	if !r.lists && (len(errs) != 1 || !strings.HasSuffix(errs[0].Message, "_AUTHORIZATION_FAILED")) {
		s.t.Errorf("with no right: got %v in %s", errs, text(resp))
	}
	absent := text(u.nobody.in(s.t).ask(r.request(ghost)))
	if strings.Contains(absent, s.name) || strings.ReplaceAll(absent, ghost.name, s.name) != text(resp) {
		s.t.Errorf("with no right, the answers show what exists:\n%s\n%s", text(resp), absent)
	}
}
