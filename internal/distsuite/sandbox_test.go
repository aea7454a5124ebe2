package distsuite

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"highwater/internal/testcluster"
)

// sandbox is a copy of this system that lives in memory, with a network that leads nowhere.
// What is installed or written there is gone when the test ends.
type sandbox struct {
	t      *testing.T
	holder *testcluster.Process // keeps the namespaces alive
}

const buildSandbox = `
	mount -t tmpfs tmpfs "$1" && cd "$1" && mkdir upper work root
	mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
	mount -t proc proc root/proc
	for dir in dev run; do mount -t tmpfs -o mode=755 tmpfs root/$dir; done
	for device in null urandom; do touch root/dev/$device && mount --bind /dev/$device root/dev/$device; done
	mkdir root/run/dist && mount --bind -o ro "$2" root/run/dist
	ip link set lo up
	exec chroot root sh -c 'echo built; exec sleep infinity'`

// newSandbox shows dist at /run/dist.
func newSandbox(t *testing.T, dist string) sandbox {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		cannot(t, "this needs root on Linux")
	}
	need(t, "unshare", "nsenter", "setpriv", "ip")
	holder := testcluster.Spawn(t, testcluster.Command("unshare", "--mount", "--net", "--propagation=private", "sh", "-euc", buildSandbox, "sh", t.TempDir(), dist))
	holder.WaitFor("built")
	return sandbox{t, holder}
}

// command returns a script to run inside, with nothing of the test's environment.
func (s sandbox) command(script string, args ...string) *exec.Cmd {
	cmd := testcluster.Command("nsenter", append([]string{
		"--target", fmt.Sprint(s.holder.Pid()), "--mount", "--net", "--root", "--wd",
		"sh", "-euc", "test -d /run/dist\n" + script, "sh", // never on the system itself
	}, args...)...)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/"}
	return cmd
}

// run runs a script that must succeed, and returns all its output.
func (s sandbox) run(script string, args ...string) string {
	s.t.Helper()
	result := testcluster.Run(s.t, s.command(script, args...))
	if result.ExitCode != 0 {
		s.t.Fatalf("`%s`: %v", script, result)
	}
	return result.Stdout + result.Stderr
}

// as returns the words that run a program as this user and group.
func as(user, group string) string {
	return fmt.Sprintf("setpriv --reuid=%s --regid=%s --clear-groups --no-new-privs --pdeathsig=KILL", user, group)
}
