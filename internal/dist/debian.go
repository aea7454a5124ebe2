package main

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"embed"
	"fmt"
	"slices"
	"strings"
	"time"
)

//go:embed debian
var debianFiles embed.FS

const configPath = "etc/highwater/node.conf"

// fill returns a file of the directory debian, with each @NAME@ of the pairs replaced.
func fill(name string, pairs ...string) []byte {
	text, err := debianFiles.ReadFile("debian/" + name)
	if err != nil {
		panic(err) // The names are literals.
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(text)))
}

func unit(binDir string) []byte { return fill("highwater.service", "@BIN@", binDir) }

// debianVersion keeps the order of versions: to dpkg, only ~ sorts before the end, and - starts a revision.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.Replace(version, "-", "~", 1), "-", ".")
}

// debian returns a binary package, as deb(5) describes it.
func (r *release) debian(c *contents) (file, error) {
	version := debianVersion(r.version)
	const docDir = "usr/share/doc/" + project
	compressed := slices.Concat(under("usr/share/man", c.manPages...), under(docDir,
		file{path: "changelog", data: fill("changelog", "@VERSION@", version, "@DATE@", r.time.Format(time.RFC1123Z))},
	))
	for i, f := range compressed {
		data, err := compress(f.data, gzip.BestCompression)
		if err != nil {
			return file{}, err
		}
		compressed[i] = file{path: f.path + ".gz", data: data}
	}
	files := slices.Concat(
		compressed,
		under("usr", r.programs...),
		under("usr/share", c.completionFiles("zsh/vendor-completions")...),
		under(docDir, c.manual...),
		under(docDir, file{path: "copyright", data: fill("copyright")}, file{path: "THIRD-PARTY-NOTICES", data: r.notices}),
		[]file{
			{path: configPath, data: c.config},
			{path: "lib/systemd/system/highwater.service", data: unit("/usr/bin")},
			{path: "usr/share/lintian/overrides/" + project, data: fill("lintian-overrides")},
		},
	)
	slices.SortFunc(files, byPath)

	var sums bytes.Buffer
	kibibytes := 0
	for _, f := range files {
		kibibytes += (len(f.data) + 1023) / 1024
		if f.path != configPath { // dpkg keeps a conffile's sum itself
			fmt.Fprintf(&sums, "%x  %s\n", md5.Sum(f.data), f.path)
		}
	}
	control, err := tarball(withDirectories([]file{
		{path: "control", data: fill("control", "@VERSION@", version, "@ARCH@", r.arch, "@SIZE@", fmt.Sprint(kibibytes))},
		{path: "conffiles", data: []byte("/" + configPath + "\n")},
		{path: "md5sums", data: sums.Bytes()},
		{path: "postinst", data: fill("postinst"), executable: true},
		{path: "prerm", data: fill("prerm"), executable: true},
		{path: "postrm", data: fill("postrm"), executable: true},
	}), r.time)
	if err != nil {
		return file{}, err
	}
	data, err := tarball(withDirectories(files), r.time)
	if err != nil {
		return file{}, err
	}

	deb := bytes.NewBufferString("!<arch>\n")
	for _, member := range []file{{path: "debian-binary", data: []byte("2.0\n")}, {path: "control.tar.gz", data: control}, {path: "data.tar.gz", data: data}} {
		fmt.Fprintf(deb, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", member.path, r.time.Unix(), 0, 0, "100644", len(member.data))
		deb.Write(member.data)
		if len(member.data)%2 == 1 {
			deb.WriteByte('\n')
		}
	}
	return file{path: fmt.Sprintf("%s_%s_%s.deb", project, version, r.arch), data: deb.Bytes()}, nil
}
