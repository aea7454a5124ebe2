// Package runbook runs the commands of a page in docs/runbooks against a real cluster, so that what
// operators read is what is tested.
//
// A page's commands are the lines of its ```sh blocks. A test opens the page, and names each command
// in turn by its first words. Between them it does what the prose describes, such as killing a node.
// It fails if it names a command out of order, or ends before the page does.
//
//	page := runbook.Open(t, c, "replace-node")
//	c.Node(2).Kill()
//	status := page.Run("highwater cluster status")
//	page.Serve(c.Node(2), "highwater-node run")
//
// Commands run in sh, in an empty directory, with both programs on the PATH and HIGHWATER_BROKERS set.
// Pages call the nodes node1, node2 and so on, with the ports 9092, 9192 and 9292, their data in
// /var/lib/highwater and their configuration in /etc/highwater/node.conf. The runner puts the test's
// addresses and files in their place, and refuses a command with any other address or absolute path,
// which would reach outside the test.
//
// QuickStart does the same for the README's first commands, which build and start a cluster themselves.
package runbook
