package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/admin"
)

// as returns the answers of a fixture to alice, who has only some rights.
func (f *fixture) as(t *testing.T, rights map[access.Resource]access.Operation) func(path string) *httptest.ResponseRecorder {
	var records access.Records
	for r, op := range rights {
		records.Rules = append(records.Rules, access.Rule{
			Principal: "User:alice", Host: access.Wildcard, Permission: access.Allow, Operation: op, ResourceType: r.Type, Pattern: access.Literal, Name: r.Name,
		})
	}
	policy := access.NewPolicy(records)
	guard, err := access.NewGuard(access.Config{Enforce: true, Policy: func() *access.Policy { return policy }, Logger: hclog.NewNullLogger()})
	if err != nil {
		t.Fatal(err)
	}
	f.node.Load().Guard = guard
	return func(path string) *httptest.ResponseRecorder {
		request, answer := httptest.NewRequest(http.MethodGet, "/api/v1/"+path, nil), httptest.NewRecorder()
		f.ServeHTTP(answer, As(request, access.Anonymous(request.RemoteAddr).Certified("alice")))
		return answer
	}
}

func TestAnswersHoldOnlyWhatTheirUserMaySee(t *testing.T) {
	type rights = map[access.Resource]access.Operation
	orders, billing := access.Topic("orders"), access.Group("billing")
	for _, c := range []struct {
		rights rights
		hidden []string
		// shown has the paths that are allowed, each with a part of its answer. The lists always are.
		shown map[string]string
	}{
		{nil, []string{"orders", "audit", "billing", "archive"}, map[string]string{"topics": `"total":0`, "groups": `"total":0`}},
		{rights{access.Cluster(): access.Describe}, []string{"orders", "billing", `"summary":"summary"`}, map[string]string{"overview": "consumer_stalled"}},
		{rights{orders: access.Describe}, []string{"audit", "billing", "retention.ms\":", "consumer_stalled", `"alert_count":1`},
			map[string]string{"topics": `"total":1`, "topics/orders": `"settings":null`}},
		{rights{orders: access.All, billing: access.Describe}, []string{"audit", "archive"}, map[string]string{
			"topics/orders": `"retention.ms":"1000"`, "topics/orders/records": `"offset":7`, "group?name=billing": `"lag_records":30`, "groups": `"summary":"summary"`,
		}},
		{rights{billing: access.Describe}, []string{"orders", "archive", `"lag_records":30`}, map[string]string{"groups": `"lag_records":null`, "group?name=billing": `"m-1"`}},
	} {
		f := newFixture()
		get := f.as(t, c.rights)
		for _, path := range []string{"overview", "topics", "topics/orders", "topics/none", "topics/orders/records", "groups", "group?name=billing", "group?name=none"} {
			answer := get(path)
			want, allowed := c.shown[path]
			if !allowed && path != "topics" && path != "groups" {
				if e := decode[map[string]apiError](t, answer)["error"]; answer.Code != http.StatusForbidden || !strings.HasPrefix(e.Command, "highwater acl ") {
					t.Errorf("with %v, %s gave %d %s", c.rights, path, answer.Code, answer.Body)
				}
				continue
			}
			if answer.Code != http.StatusOK || !strings.Contains(answer.Body.String(), want) {
				t.Errorf("with %v, %s lacks %s: %d %s", c.rights, path, want, answer.Code, answer.Body)
			}
			for _, secret := range c.hidden {
				if strings.Contains(answer.Body.String(), secret) {
					t.Errorf("with %v, %s shows %s: %s", c.rights, path, secret, answer.Body)
				}
			}
		}
		if len(f.partitions[0].Groups) != 1 || stalled[0].Group != "billing" || stalled[0].Command != "command" {
			t.Fatal("the monitor's view, which others share, has been changed")
		}
	}
}

func TestARequestOfNobodyIsDenied(t *testing.T) {
	f := newFixture()
	f.as(t, map[access.Resource]access.Operation{access.Topic("orders"): access.All})
	if answer := f.get("/api/v1/topics/orders/records"); answer.Code != http.StatusForbidden {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
}

func TestAnAlertOnTheCoordinatorsKeepsItsWords(t *testing.T) {
	f := newFixture()
	f.as(t, nil)
	about := admin.Subject{Topic: metadata.CoordinatorTopic}
	v := viewer{f.node.Load().Guard, access.Principal{Name: "alice"}}
	if got := v.clusterAlerts([]admin.Alert{{Subject: about, Worst: admin.Place{Subject: about}, Summary: "summary"}}); got[0].Summary != "summary" {
		t.Errorf("got %+v", got)
	}
}
