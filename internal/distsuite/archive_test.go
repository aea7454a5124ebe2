package distsuite

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func testArchive(t *testing.T, dist string) {
	dir := t.TempDir()
	sh(t, dir, `tar -xzf "$1"`, filepath.Join(dist, archiveName+".tar.gz"))
	prefix := filepath.Join(dir, archiveName)

	t.Run("leaves the directories of a prefix as they are", func(t *testing.T) {
		const unpack = `mkdir -m 700 bin && tar -xzf "$1" --strip-components=1 && test -x bin/highwater && ls -ld bin`
		contains(t, sh(t, t.TempDir(), unpack, filepath.Join(dist, archiveName+".tar.gz")), "drwx------")
	})

	t.Run("runs a cluster", func(t *testing.T) {
		port := testcluster.Ports(t)
		dev := testcluster.Spawn(t, testcluster.Command(prefix+"/bin/highwater-node", "dev", "--data-dir", t.TempDir(), "--port", fmt.Sprint(port)))
		dev.WaitFor("Ctrl-C")
		client(func(args ...string) *exec.Cmd {
			return testcluster.Command(prefix+"/bin/highwater", append(args, "--profile", "none", "--brokers", testcluster.Address(port))...)
		}).produceAndConsume(t, 3)
		stop(t, dev)
	})

	t.Run("has static programs, and the licence of all in them", func(t *testing.T) {
		contains(t, read(t, prefix, "share/doc/highwater/LICENSE"), "Apache License")
		notices := read(t, prefix, "share/doc/highwater/THIRD-PARTY-NOTICES")
		contains(t, notices, "The Go standard library", "uplot", "Mozilla Public License")
		if strings.Contains(notices, ": ../") {
			t.Error("the notices name a file outside its library, and so depend on the machine")
		}
		for _, name := range []string{"highwater", "highwater-node"} {
			path := filepath.Join(prefix, "bin", name)
			contains(t, sh(t, dir, `"$1" --version`, path), name+" version "+version+"\n")
			info, err := buildinfo.ReadFile(path)
			testcluster.Must(t, err)
			for _, module := range info.Deps {
				contains(t, notices, module.Path+" "+module.Version+": ")
			}
			if runtime.GOOS != "linux" {
				continue
			}
			program, err := elf.Open(path)
			testcluster.Must(t, err)
			if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
				t.Errorf("%s needs a dynamic linker", name)
			}
			program.Close()
		}
	})

	t.Run("has manual pages", func(t *testing.T) {
		need(t, "mandoc")
		sh(t, prefix, "mandoc -T lint -W warning share/man/man*/*")
		for page, want := range map[string]string{"man1/highwater.1": "--key-separator SEP", "man1/highwater-node.1": "--peers", "man5/highwater-node.conf.5": "log.retention.ms"} {
			contains(t, sh(t, prefix, `mandoc -T ascii "share/man/$1" | sed "s/.$(printf '\b')//g"`, page), want)
		}
	})

	// Each script finds the file where its shell would, and completes "highwater topic cr".
	for shell, script := range map[string]string{
		"bash": `source share/bash-completion/completions/highwater
			COMP_WORDS=(highwater topic cr) COMP_CWORD=2; _highwater; echo "${COMPREPLY[@]}"`,
		"zsh": `fpath=($PWD/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D
			compadd() { print -l ${(P)2} }; words=(highwater topic cr) CURRENT=3; $_comps[highwater]`,
		"fish": `set fish_complete_path share/fish/vendor_completions.d; complete -C 'highwater topic cr'`,
	} {
		t.Run("completes in "+shell, func(t *testing.T) {
			need(t, shell)
			if got := sh(t, prefix, `HOME=$3 PATH=$PWD/bin:$PATH "$1" -c "$2"`, shell, script, t.TempDir()); got != "create\n" {
				t.Errorf("got %q, want create", got)
			}
		})
	}
}
