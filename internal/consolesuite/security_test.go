package consolesuite

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

func TestARestrictedUserSeesOnlyTheirPart(t *testing.T) {
	browser, c := startBrowser(t), testcluster.Start(t, testcluster.Nodes(1), testcluster.Secure())
	p := openTabAt(browser, t, c.Node(1).URL("/"))
	for _, topic := range []string{"orders", "salaries"} {
		c.CreateTopic(topic, 1, 1, keepAll)
		produce(p, c.Kafka(kgo.RecordPartitioner(kgo.ManualPartitioner())), orders(topic, 1, 10)...)
	}
	c.MustRun(t, "h0rse-battery\n", "user", "add", "alice", "--password-file", "/dev/stdin")
	c.MustRun(t, "", "acl", "add", "--user", "alice", "--operation", "describe", "--topic", "orders")

	// This browser has no way to be given the cluster's CA.
	if _, err := chromedp.Call(p.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true}); err != nil {
		t.Fatal(err)
	}
	p.expectRefusals()
	p.do(chromedp.Navigate(strings.Replace(p.origin, "://", "://alice:h0rse-battery@", 1)))
	p.sees("#user", "alice")
	p.sees(".empty", "may not see this", "describe on the cluster")
	p.click(".empty a")
	p.sees("tbody", "orders")
	if got := p.texts("tbody .subject"); !slices.Equal(got, []string{"orders"}) {
		t.Errorf("the topics are %q", got)
	}
	p.visit("topics/orders")
	p.sees(".hint", "describe-configs")
	p.visit("topics/orders/records")
	p.sees(".empty", "may not see this", `read on topic "orders"`)
	p.do(chromedp.EmulateViewport(360, 740))
	p.fitsItsWindow()

	client := c.Command()
	pasted := testcluster.Command("bash", "-c", `highwater() { "$0" "$@"; }; unset HIGHWATER_BROKERS; `+p.texts(".empty code")[0], client.Path)
	pasted.Env = client.Env
	if result := testcluster.Run(t, pasted); result.ExitCode != 0 {
		t.Fatal(result)
	}
	p.do(chromedp.Reload())
	p.sees(".record", "order-9")

	p.visit("topics")
	p.sees("#pause", "Live")
	c.MustRun(t, "", "user", "delete", "alice")
	p.sees(".empty", "signed out")
	p.counts("#user, tbody", 0)
}
