package distsuite

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"highwater/internal/testcluster"
)

// service is what this test acts out of a Compose service.
type service struct {
	Hostname, User               string
	Entrypoint, Command, Volumes []string
	Environment                  map[string]string
}

// containers stands in for Docker. They share the sandbox's files, but each has its own volumes.
type containers struct {
	box      sandbox
	image    service // the Dockerfile's defaults
	Services map[string]service
}

// command returns what `docker compose run` would run.
func (c containers) command(name string, args ...string) *exec.Cmd {
	s := c.Services[name]
	if s.Entrypoint == nil {
		s.Entrypoint = c.image.Entrypoint
	}
	if args == nil {
		args = s.Command
	}
	var script strings.Builder
	for _, volume := range s.Volumes {
		parts := append(strings.Split(volume, ":"), "rw")
		fmt.Fprintf(&script, "mkdir -p /run/volumes/%[1]s %[2]s; mount --bind -o %[3]s /run/volumes/%[1]s %[2]s\n", parts[0], parts[1], parts[2])
	}
	user, group, _ := strings.Cut(cmp.Or(s.User, c.image.User), ":")
	fmt.Fprintf(&script, `exec %s "$@"`, as(user, group))

	words := slices.Concat([]string{"-euc", script.String(), "sh"}, s.Entrypoint)
	for _, arg := range args {
		words = append(words, strings.ReplaceAll(arg, "$$", "$"))
	}
	cmd := c.box.command(`exec unshare --mount --propagation=unchanged sh "$@"`, words...)
	for key, value := range s.Environment {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	return cmd
}

func testCompose(t *testing.T, dist, dir string) {
	need(t, "curl")
	c := containers{box: newSandbox(t, dist)}
	testcluster.Must(t, yaml.Unmarshal([]byte(read(t, dir, "compose.yaml")), &c))
	instruction := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindStringSubmatch(read(t, dir, "Dockerfile"))[1]
	}
	c.image.User = instruction("USER")
	testcluster.Must(t, json.Unmarshal([]byte(instruction("ENTRYPOINT")), &c.image.Entrypoint))
	contains(t, read(t, dir, "Dockerfile"), "--chown="+c.image.User+" /empty /var/lib/highwater\n")
	c.box.run("tar -xzf /run/dist/*.tar.gz --strip-components=1 -C /usr/local")

	names := []string{"node1", "node2", "node3"}
	for i, name := range names {
		// Addresses outside 127/8, where a node insists on protection.
		c.box.run(`ip address add "$1/32" dev lo; echo "$1 $2" >>/etc/hosts; mkdir -p "/run/volumes/$3-data"; chown "$4" "/run/volumes/$3-data"`,
			fmt.Sprint("192.0.2.", i+1), c.Services[name].Hostname, name, c.image.User)
	}
	up := func() (nodes []*testcluster.Process) {
		if result := testcluster.Run(t, c.command("setup")); result.ExitCode != 0 {
			t.Fatalf("setup: %v", result)
		}
		for _, name := range names {
			nodes = append(nodes, testcluster.Spawn(t, c.command(name)))
		}
		for _, node := range nodes {
			awaitReady(node)
		}
		return nodes
	}
	down := func(nodes []*testcluster.Process) {
		for _, node := range nodes {
			stop(t, node)
		}
	}
	admin := client(func(args ...string) *exec.Cmd { return c.command("client", args...) })

	nodes := up()
	admin.produceAndConsume(t, 3)
	stranger := admin("topic", "list", "--timeout", "5s")
	stranger.Env = slices.DeleteFunc(stranger.Env, regexp.MustCompile(`^HIGHWATER_TLS_(CERT|KEY)=`).MatchString)
	if result := testcluster.Run(t, stranger); result.ExitCode != 1 || !strings.Contains(result.Stderr, "--sasl-user") {
		t.Errorf("a client without a certificate should be told to sign in: %v", result)
	}
	add := admin("user", "add", "admin")
	add.Env = append(add.Env, "HIGHWATER_NEW_PASSWORD=a long password")
	if result := testcluster.Run(t, add); result.ExitCode != 0 {
		t.Fatalf("user add: %v", result)
	}
	// --connect-to stands in for the published port.
	const console = `curl -fsS --retry 5 --retry-all-errors --cacert /run/volumes/node1-tls/ca.crt --connect-to localhost:9292:node1:9292 \
		--user 'admin:a long password' https://localhost:9292/api/v1/topics`
	contains(t, c.box.run(console), `"orders"`)
	if got, want := c.box.run("ls /run/volumes/node2-tls"), "ca.crt\nnode-2.crt\nnode-2.key\n"; got != want {
		t.Errorf("node 2 can read %q, want only %q", got, want)
	}
	down(nodes)

	nodes = up()
	admin.consume(t)
	down(nodes)
}
