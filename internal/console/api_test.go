package console

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"highwater/internal/admin"
	"highwater/internal/console/search"
	"highwater/internal/monitor"
	"highwater/internal/pin"
	"highwater/internal/types"
)

// Version 1 may gain fields. Any other change to these files needs a version 2.
func TestVersion1IsPinnedAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	f := newFixture()
	for pattern := range f.routes() {
		path, ok := strings.CutPrefix(pattern, "GET /api/v1/")
		if !ok {
			continue
		}
		if !bytes.Contains(manual, []byte("`"+pattern+"`")) {
			t.Errorf("the manual lacks %s", pattern)
		}
		target := strings.Replace(path, "{topic}", "orders", 1)
		file := "testdata/v1/" + strings.ReplaceAll(target, "/", "-") + ".json"
		if path == "group" {
			target += "?name=billing"
		}
		var got bytes.Buffer
		if err := json.Indent(&got, f.get("/api/v1/"+target).Body.Bytes(), "", " "); err != nil {
			t.Fatal(err)
		}
		if *pin.Update {
			if err := os.WriteFile(file, got.Bytes(), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(file)
		if diff := cmp.Diff(string(want), got.String()); err != nil || diff != "" {
			t.Errorf("%s differs from %s (%v):\n%s", target, file, err, diff)
		}
	}
}

func TestBadRequestsAreRefusedInWords(t *testing.T) {
	f := newFixture()
	for target, want := range map[string]string{
		"v2/overview":                              "404 not_found",
		"v1/topics/none":                           "404 not_found",
		"v1/group?name=none":                       "404 not_found",
		"v1/group":                                 "400 invalid: the parameter name",
		"v1/overview?x=1":                          `400 invalid: there is no parameter "x"`,
		"v1/topics?filter=%zz":                     "400 invalid: the query is malformed",
		"v1/topics?limit=501":                      "it takes 1 to 500",
		"v1/groups?page=0":                         "400 invalid: page",
		"v1/groups?sort=size":                      "it takes trouble, name, lag",
		"v1/topics/orders?partitions=3-1":          "such as 0-3,7",
		"v1/topics/orders?node=4294967297":         "400 invalid: node",
		"v1/topics/orders/records?offset=-1":       "400 invalid: offset",
		"v1/topics/orders/records?offset=1&last=1": "only one of",
		"v1/topics/orders/records?cursor=1.0":      "400 invalid: invalid search: the cursor",
		"v1/topics/orders/records?cut=1000000":     "400 invalid: cut",
	} {
		answer := f.get("/api/" + target)
		e := decode[map[string]apiError](t, answer)["error"]
		if got := fmt.Sprintf("%d %s: %s", answer.Code, e.Code, e.Message); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
	if answer := f.get("/api/v1/overview", "Sec-Fetch-Site", "cross-site"); answer.Code != http.StatusForbidden {
		t.Errorf("another site's page got %d", answer.Code)
	}
	answer := httptest.NewRecorder()
	if f.ServeHTTP(answer, httptest.NewRequest(http.MethodDelete, "/api/v1/topics/orders", nil)); answer.Code != http.StatusMethodNotAllowed {
		t.Errorf("DELETE got %d", answer.Code)
	}
	if f.Attach(nil); f.get("/api/v1/overview").Code != http.StatusServiceUnavailable || f.get("/").Code != http.StatusOK {
		t.Error("a node that is not ready should serve its pages, and no figures")
	}
}

func TestASearchGetsItsParameters(t *testing.T) {
	f := newFixture()
	f.get("/api/v1/topics/orders/records?partitions=7,2-3,3&time=5&key=%FF&text=a+b&limit=9")
	want := search.Terms{Start: search.Start{Time: new(types.Timestamp(5))}, Key: []byte{0xff}, Text: []byte("a b"), Limit: 9, Cut: 4096}
	if diff := cmp.Diff(want, f.asked.Terms); diff != "" || fmt.Sprint(f.asked.Partitions) != "[2 3 7]" {
		t.Errorf("asked for the partitions %v, and:\n%s", f.asked.Partitions, diff)
	}
}

// stuckWriter is a browser that reads nothing.
type stuckWriter struct {
	*httptest.ResponseRecorder
	stuck func()
}

func (w stuckWriter) Write(b []byte) (int, error) {
	w.stuck()
	return len(b), nil
}

func TestAnswersAreBoundedButASlowBrowserHoldsNone(t *testing.T) {
	f := newFixture()
	ctx, release := context.WithCancel(t.Context())
	var running, arrived sync.WaitGroup
	defer running.Wait()
	defer release()
	wait := func() { arrived.Done(); <-ctx.Done() }
	f.search = func(context.Context) error { wait(); return search.ErrBusy }
	crowd := func(request func()) int {
		for range maxAnswers {
			arrived.Add(1)
			running.Go(request)
		}
		arrived.Wait()
		return f.get("/api/v1/overview").Code
	}
	if code := crowd(func() {
		f.ServeHTTP(stuckWriter{httptest.NewRecorder(), wait}, httptest.NewRequest(http.MethodGet, "/api/v1/overview", nil))
	}); code != http.StatusOK {
		t.Errorf("beside slow browsers, a request got %d", code)
	}
	if code := crowd(func() { f.get("/api/v1/topics/orders/records") }); code != http.StatusTooManyRequests {
		t.Errorf("past the limit, a request got %d", code)
	}
}

func manyPartitions(count int) []monitor.Partition {
	all := make([]monitor.Partition, count)
	for i := range all {
		all[i] = monitor.Partition{ID: types.PartitionID(i), Leader: 1, Marks: offsets, Replicas: []monitor.Replica{
			{Node: 1, Role: admin.RoleLeader, InSync: true}, {Node: types.NodeID(2 + i%2), Role: admin.RoleFollower, InSync: true},
		}}
	}
	return all
}

func TestPartitionsAreFilteredOrderedAndPaged(t *testing.T) {
	f := newFixture()
	f.partitions = manyPartitions(3000)
	f.partitions[2900].Leader = types.NoNode
	f.partitions[41].Replicas[1].InSync = false
	f.partitions[9].MovingTo, f.partitions[9].Replicas[1] = []types.NodeID{1, 3}, monitor.Replica{Node: 3, Role: admin.RoleLearner}
	for i := range 8 {
		f.partitions[77].Groups = append(f.partitions[77].Groups, monitor.Position{Group: fmt.Sprint("g", i), Lag: monitor.Lag{Records: 1 << (4 * i)}})
	}
	for query, want := range map[string]string{
		"":                        "page 1 of 3000: 2900 leaderless 41 under_replicated 9 moving",
		"sort=number&page=2":      "page 2 of 3000: 3 healthy 4 healthy 5 healthy",
		"sort=number&page=999999": "page 1000 of 3000: 2997 healthy 2998 healthy 2999 healthy",
		"node=3&partitions=38-42": "page 1 of 2: 41 under_replicated 39 healthy",
		"sort=lag":                "page 1 of 3000: 77 healthy g2 g3 g4 g5 g6 g7 0 healthy 1 healthy",
		"sort=lag&group=g0":       "page 1 of 3000: 77 healthy g0 0 healthy 1 healthy",
		"partitions=5000":         "page 1 of 0:",
	} {
		a := decode[topicAnswer](t, f.get("/api/v1/topics/orders?limit=3&"+query))
		got := fmt.Sprintf("page %d of %d:", a.Partitions.Page, a.Partitions.Matched)
		for _, p := range a.Partitions.Rows {
			got += fmt.Sprint(" ", p.Partition, " ", p.State)
			for _, g := range p.Groups {
				got += " " + g.Group
			}
		}
		if got != want || len(a.States) != 3000 || a.States[2900] != 'l' {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
	if f.partitions[0].ID != 0 || f.partitions[77].Groups[0].Group != "g0" {
		t.Error("the monitor's view, which others share, has been reordered")
	}
}

func TestFilesAreServedUnderThePolicy(t *testing.T) {
	f := newFixture()
	// A namespace is a name, which nothing fetches.
	outside := regexp.MustCompile(`https?://[^'"\s]+|innerHTML|outerHTML|insertAdjacentHTML|\beval\(`)
	err := fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := "/assets" + strings.TrimPrefix(name, "web")
		answer := f.get(target)
		if answer.Code != http.StatusOK || !strings.HasPrefix(answer.Header().Get("Content-Security-Policy"), "default-src 'none';") ||
			f.get(target, "If-None-Match", answer.Header().Get("ETag")).Code != http.StatusNotModified {
			t.Errorf("%s: %d %v", target, answer.Code, answer.Header())
		}
		for _, found := range outside.FindAllString(answer.Body.String(), -1) {
			if !slices.Contains([]string{"http://www.w3.org/2000/svg", "https://github.com/leeoniya/uPlot"}, found) {
				t.Errorf("%s holds %s", name, found)
			}
		}
		return nil
	})
	if err != nil || f.get("/assets/js").Code != http.StatusNotFound || f.get("/assets/..%2fconsole.go").Code != http.StatusNotFound {
		t.Errorf("only files of the directory web should be served (%v)", err)
	}
}

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"partitions=0-2147483647,5&last=1", "page=2147483647&limit=500", "cursor=1.0_1&cut=1024", "name=billing&member_page=2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		c := newFixture()
		for _, path := range []string{"topics", "topics/orders", "topics/orders/records", "group"} {
			request, answer := httptest.NewRequest(http.MethodGet, "/api/v1/"+path, nil), httptest.NewRecorder()
			request.URL.RawQuery = query
			if c.ServeHTTP(answer, request); answer.Code >= 500 || !json.Valid(answer.Body.Bytes()) || len(c.asked.Partitions) > search.MaxPartitions+1 {
				t.Errorf("%s: %d %s", path, answer.Code, answer.Body)
			}
		}
	})
}

func BenchmarkTopicOf3000Partitions(b *testing.B) {
	f := newFixture()
	f.partitions = manyPartitions(3000)
	for b.Loop() {
		f.get("/api/v1/topics/orders")
	}
}
