package distsuite

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

// fakeSystemd makes the maintainer scripts believe that systemd runs, and notes what they ask of it.
const fakeSystemd = `
	mkdir -p /run/systemd/system && rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/* /bin/systemctl
	printf '#!/bin/sh\necho "$*" >>/run/systemctl.log\n' >/bin/systemctl && chmod +x /bin/systemctl`

func testDebian(t *testing.T, dist string) {
	need(t, "dpkg")
	t.Run("satisfies lintian", func(t *testing.T) {
		need(t, "lintian")
		sh(t, t.TempDir(), `lintian --allow-root --fail-on error,warning "$1"`, filepath.Join(dist, debName))
	})

	t.Run("is installed, upgraded, removed and purged", func(t *testing.T) {
		need(t, "adduser", "systemd-analyze")
		box := newSandbox(t, dist)
		const install = "dpkg --no-triggers --install /run/dist/" + debName
		box.run(fakeSystemd)
		box.run(install + " && dpkg --verify highwater")
		owners := box.run("stat -c '%U:%G %a' /var/lib/highwater /etc/highwater/node.conf; getent passwd highwater")
		contains(t, owners, "highwater:highwater 750\nroot:highwater 640\n", "nologin")
		if complaints := box.run("systemd-analyze verify --man=no /lib/systemd/system/highwater.service"); complaints != "" {
			t.Errorf("systemd-analyze: %s", complaints)
		}

		unit := box.run("cat /lib/systemd/system/highwater.service")
		setting := func(key string) string {
			return regexp.MustCompile(`(?m)^` + key + `=(.*)`).FindStringSubmatch(unit)[1]
		}
		start := func() *testcluster.Process {
			node := testcluster.Spawn(t, box.command("exec "+as(setting("User"), setting("Group"))+" "+setting("ExecStart")))
			awaitReady(node)
			return node
		}
		highwater := client(func(args ...string) *exec.Cmd {
			return box.command("exec "+as("nobody", "nogroup")+` highwater "$@"`, args...)
		})
		node := start()
		highwater.produceAndConsume(t, 1)

		box.run("echo rack=east >>/etc/highwater/node.conf")
		contains(t, box.run(install), "Restart one node at a time")
		contains(t, box.run("cat /etc/highwater/node.conf"), "rack=east")
		if asked := box.run("cat /run/systemctl.log"); regexp.MustCompile(`start|stop|enable`).MatchString(asked) {
			t.Errorf("installing and upgrading must leave the service alone, but asked for:\n%s", asked)
		}
		stop(t, node)

		const kept = "find /var/lib/highwater /etc/highwater/tls -type f -exec cksum {} + | sort; id highwater"
		before := box.run("mkdir /etc/highwater/tls && echo key >/etc/highwater/tls/node-1.key; " + kept)
		box.run("dpkg --no-triggers --remove highwater && test ! -e /usr/bin/highwater-node && test -e /etc/highwater/node.conf")
		contains(t, box.run("cat /run/systemctl.log"), "stop highwater.service")
		box.run("dpkg --no-triggers --purge highwater && test ! -e /etc/highwater/node.conf")
		if after := box.run(kept); after != before || !strings.Contains(after, "orders-0") {
			t.Errorf("the purge left\n%s\nof\n%s", after, before)
		}

		box.run(install)
		node = start()
		highwater.consume(t)
		stop(t, node)
	})
}
