package nodecmd

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"

	"highwater/internal/cmdline"
	"highwater/internal/node"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// configure runs `run` up to where the node would start.
func configure(args ...string) (config node.Config, code int, stderr string) {
	var messages strings.Builder
	app := App()
	app.ErrWriter = &messages
	app.Command("run").Action = func(c *cli.Context) (err error) {
		config, err = readConfig(c)
		return err
	}
	code = cmdline.Main(app, append([]string{program, "run"}, args...))
	config.Logger = nil
	return config, code, messages.String()
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "node.conf")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDefaultsAreAClusterOfOneOnLoopback(t *testing.T) {
	got, _, stderr := configure("--data-dir", "d")
	want := node.Config{ID: 1, DataDir: "d", Listen: "127.0.0.1:9092", PeerListen: "127.0.0.1:9192", HTTPListen: "127.0.0.1:9292", Settings: settings.DefaultNode()}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(settings.Topic{})); diff != "" || stderr != "" {
		t.Error(stderr, diff)
	}
}

func TestFlagsVariablesAndFileAgree(t *testing.T) {
	values := map[string]string{
		"id": "2", "data-dir": "my data", "listen": ":1", "peer-listen": "0.0.0.0:2", "http-listen": "[::1]:3",
		"peers": "0=a:4, 2=b:5", "advertise": "b:6", "peer-advertise": "b:5", "rack": "east", "log-level": "warn", "log-format": "json",
	}
	want := node.Config{
		ID: 2, DataDir: "my data", Listen: ":1", PeerListen: "0.0.0.0:2", HTTPListen: "[::1]:3",
		Peers: map[types.NodeID]string{0: "a:4", 2: "b:5"}, Advertise: "b:6", PeerAdvertise: "b:5", Rack: "east", Settings: settings.DefaultNode(),
	}
	check := func(source string, args ...string) {
		got, _, stderr := configure(args...)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(settings.Topic{})); diff != "" || stderr != "" {
			t.Errorf("from %s: %s%s", source, stderr, diff)
		}
	}
	var flags []string
	var file string
	for name, value := range values {
		flags = append(flags, "--"+name, value)
		file += name + " = " + value + "\n"
	}
	check("flags", flags...)
	check("the file", "--config", writeFile(t, file))
	for name, value := range values {
		t.Setenv(variable(name), value)
	}
	check("variables")
}

func TestFlagOverridesVariableOverridesFile(t *testing.T) {
	t.Setenv("HIGHWATER_CONFIG", writeFile(t, "data-dir=file\nrack=file\nlisten=file:1\nnum.partitions=2\nmax.groups=2\nmax.connections=2"))
	t.Setenv("HIGHWATER_DATA_DIR", "variable")
	t.Setenv("HIGHWATER_RACK", "variable")
	t.Setenv("HIGHWATER_SET", "num.partitions=3,max.groups=3 log.roll.ms=1h")
	config, _, stderr := configure("--data-dir", "flag", "--set", "num.partitions=4")
	s := config.Settings
	got := []any{config.DataDir, config.Rack, config.Listen, s.NumPartitions, s.MaxGroups, s.MaxConnections, s.TopicDefaults.SegmentAge}
	if want := []any{"flag", "variable", "file:1", 4, 3, 2, time.Hour}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v\n%s", got, want, stderr)
	}
}

func TestConfigFileAsEditorsSaveIt(t *testing.T) {
	const windows = "data-dir=d\r\n\r\n  # a comment\r\nrack = Zürich \r\nnum.partitions=7"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{windows, "\ufeff" + windows, utf16} {
		config, _, stderr := configure("--config", writeFile(t, content))
		if config.DataDir != "d" || config.Rack != "Zürich" || config.Settings.NumPartitions != 7 {
			t.Errorf("%q gives %+v\n%s", content, config, stderr)
		}
	}
}

func TestConfigFileErrorsNameTheLine(t *testing.T) {
	for line, want := range map[string]string{
		"num.partitions":           `line 3: "num.partitions" is not KEY=VALUE`,
		"rack=":                    `line 3: "rack=" is not KEY=VALUE`,
		"num.partition=3":          `line 3: invalid setting: "num.partition" is not a node setting; did you mean num.partitions?`,
		"datadir=d":                `line 3: unknown key "datadir"; did you mean data-dir?`,
		"log.cache.bytes=5s":       `line 3: invalid setting: log.cache.bytes cannot be "5s"; it takes 0B to 1TiB`,
		"listen=9092":              `line 3: "9092" is not HOST:PORT`,
		"id=2":                     `line 3: "id" is already set on line 2`,
		`rack = "a"`:               "line 3: the value of \"rack\" has quotes or a comment",
		"rack = a # the first":     "line 3: the value of \"rack\" has quotes or a comment",
		"rack = K\xf6ln":           "line 3 is not UTF-8",
		"# a\rid = 1":              "line 3 ends in a bare CR",
		strings.Repeat("x", 1<<17): "line 3 is too long",
	} {
		path := writeFile(t, "# first\r\nid=1\r\n"+line+"\r\n")
		if _, code, stderr := configure("--config", path); code != 2 || !strings.Contains(stderr, path+": "+want) {
			t.Errorf("%.40s: exit %d, %q; want 2, %q", line, code, stderr, want)
		}
	}
}

func TestWrongFlags(t *testing.T) {
	for line, want := range map[string]string{
		"--data-dir=":                            "--data-dir is required",
		"extra":                                  `run takes no arguments, but got "extra"`,
		"--id -1":                                `--id: "-1" is not a node id`,
		"--peers 1=a:1":                          "--id is required with --peers",
		"--id 3 --peers 1=a:1,2=b:1":             "--peers does not list this node, 3",
		"--id 1 --peers a:1,b:1":                 `"a:1" is not ID=HOST:PORT`,
		"--id 1 --peers 1=a:1,1=b:1":             "node 1 is listed twice",
		"--id 1 --peers 1=a:1,2=a:1":             "nodes 1 and 2 have the same address",
		"--join a:1":                             "--id is required with --join",
		"--id 4 --join a:1 --peers 4=b:1":        "but not both",
		"--id 4 --join 1=a:1":                    "it takes no ids",
		"--id 4 --join a:1,":                     `"" is not HOST:PORT`,
		"--listen localhost:99999":               "is not HOST:PORT",
		"--advertise 0.0.0.0:9092":               "nothing can connect to",
		"--log-level loud":                       "is not a log level",
		"--log-format xml":                       "use text or json",
		"--set num.partitions":                   "--set takes KEY=VALUE",
		"--set log.cleanup.policy=compact,shred": `cannot be "compact,shred"`,
		"--set socket.request.max.bytes=1KiB":    "message.max.bytes (1048588) exceeds socket.request.max.bytes",
	} {
		if _, code, stderr := configure(append([]string{"--data-dir", "d"}, strings.Fields(line)...)...); code != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit %d, %q; want 2, %q", line, code, stderr, want)
		}
	}
}

func TestWrongVariableIsNamed(t *testing.T) {
	t.Setenv("HIGHWATER_PEER_LISTEN", "9192")
	if _, code, stderr := configure("--data-dir", "d"); code != 2 || !strings.Contains(stderr, "HIGHWATER_PEER_LISTEN: ") {
		t.Errorf("exit %d, %q", code, stderr)
	}
}

func TestSettingsListIsAConfigFileOfDefaults(t *testing.T) {
	var list strings.Builder
	app := App()
	app.Writer = &list
	if code := cmdline.Main(app, []string{program, "settings"}); code != 0 {
		t.Fatalf("exit %d", code)
	}
	uncommented := strings.NewReplacer("\n# ", "\n# ", "\n#", "\n").Replace(list.String())
	lines, err := parseConfig(strings.NewReader(uncommented))
	if want := len(settings.DefaultNode().Describe()); err != nil || len(lines) != want {
		t.Errorf("it has %d settings, want %d: %v", len(lines), want, err)
	}
	config, code, stderr := configure("--data-dir", "d", "--config", writeFile(t, uncommented))
	if code != 0 || config.Settings != settings.DefaultNode() {
		t.Errorf("got %+v\n%s", config.Settings, stderr)
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add("\ufeffid=1\r\n# note\npeers = 1=a:1,2=[::1]:2")
	f.Add("\xff\xfei\x00=\x001\x00")
	f.Fuzz(func(t *testing.T, content string) {
		lines, err := parseConfig(strings.NewReader(content))
		if err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("the error names no line: %v", err)
		}
		for _, line := range lines {
			if line.key == "" || strings.ContainsAny(line.key, "=\n") || line.value != strings.TrimSpace(line.value) {
				t.Errorf("got %+v", line)
			}
			if peers, err := parsePeers(line.value); err == nil && len(peers) != strings.Count(line.value, ",")+1 {
				t.Errorf("%q gives %v", line.value, peers)
			}
		}
	})
}

func FuzzSettingsAndSeeds(f *testing.F) {
	f.Add("num.partitions=3, http.allowed.hosts=a,b;super.users=User:a;User:b")
	f.Add("a:1, [::1]:2")
	f.Add("a, b;")
	const separators = ",; \t\n\f\r"
	bare := func(text string) []byte {
		return slices.DeleteFunc([]byte(text), func(b byte) bool { return b == 0 || strings.IndexByte(separators, b) >= 0 })
	}
	f.Fuzz(func(t *testing.T, text string) {
		given := splitSettings(text)
		if !slices.Equal(bare(strings.Join(given, "")), bare(text)) || !slices.Equal(splitSettings(given...), given) {
			t.Errorf("%q gives %q, and that gives %q", text, given, splitSettings(given...))
		}
		if !strings.ContainsAny(text, "=\x00") {
			want := []string{"a=" + strings.TrimRight(text, separators), "b.c=" + text, "d=1"}
			if got := splitSettings("a="+text+",b.c="+text, "d=1"); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}

		seeds, err := parseSeeds(text)
		if err != nil {
			return
		}
		if again, err := parseSeeds(strings.Join(seeds, ",")); err != nil || !slices.Equal(again, seeds) || len(seeds) != strings.Count(text, ",")+1 {
			t.Errorf("%q gives %q, and that gives %q, %v", text, seeds, again, err)
		}
		for _, seed := range seeds {
			if peers, err := parsePeers("1=" + seed); err != nil || peers[1] != seed {
				t.Errorf("--join takes %q, which --peers reads as %v, %v", seed, peers, err)
			}
		}
	})
}

func TestASettingsValueMayHoldPairs(t *testing.T) {
	config, _, stderr := configure("--data-dir", "d", "--set", "super.users=User:CN=a,OU=b,max.groups=7")
	if got := config.Settings.SuperUserNames(); !slices.Equal(got, []string{"CN=a,OU=b"}) || config.Settings.MaxGroups != 7 {
		t.Errorf("got %q and %d groups: %s", got, config.Settings.MaxGroups, stderr)
	}
}
