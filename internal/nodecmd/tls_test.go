package nodecmd

import (
	"testing"

	"highwater/internal/testcluster"
)

func TestSecureCluster(t *testing.T) {
	c := testcluster.Start(t, testcluster.Secure())
	c.CreateTopic("orders", 1, 3)
	c.WaitInSync("orders")
}
