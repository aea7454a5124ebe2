package reference

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"highwater/internal/settings"
)

// ManPage is a manual page in roff.
type ManPage struct {
	Name    string
	Section int
	Text    string
}

const configPage = "highwater-node.conf"

// ManPages returns the pages of both programs, and that of the configuration file.
func ManPages(version string, date time.Time) []ManPage {
	client, node := Client(), Node()
	pages := []ManPage{{client.Name, 1, client.man()}, {node.Name, 1, node.man()}, {configPage, 5, configMan(node)}}
	for i, page := range pages {
		var others []string
		for _, other := range slices.Delete(slices.Clone(pages), i, i+1) {
			others = append(others, fmt.Sprintf(".BR %s (%d)", escape(other.Name), other.Section))
		}
		// Hyphenation and justification would break up the names of flags and settings.
		pages[i].Text = fmt.Sprintf(".TH %s %d %s \"Highwater %s\" \"Highwater Manual\"\n.nh\n.ad l\n%s.SH SEE ALSO\n%s\n",
			escape(strings.ToUpper(page.Name)), page.Section, date.UTC().Format(time.DateOnly), escape(version), page.Text, strings.Join(others, ",\n"))
	}
	return pages
}

// roff is a manual page under construction.
type roff struct {
	strings.Builder
	afterTitle bool // where a paragraph needs no request
}

var (
	escaper = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`)
	request = regexp.MustCompile(`(?m)^\.`)
	typed   = regexp.MustCompile("`([^`]*)`")
)

// escape keeps roff from taking text for a request, and from prettifying what a reader may paste.
func escape(text string) string {
	return typed.ReplaceAllString(request.ReplaceAllString(escaper.Replace(text), `\&.`), `\fB$1\fR`)
}

func (r *roff) title(macro, text string) {
	fmt.Fprintf(r, ".%s %s\n", macro, escape(text))
	r.afterTitle = true
}

func (r *roff) about(passages ...passage) {
	for _, p := range passages {
		if !r.afterTitle {
			r.WriteString(".PP\n")
		}
		r.afterTitle = false
		if p.isExample {
			fmt.Fprintf(r, ".RS 2\n.nf\n%s\n.fi\n.RE\n", escape(p.text))
		} else {
			r.WriteString(escape(p.text) + "\n")
		}
	}
}

func (r *roff) paragraph(text string) { r.about(passage{text: text}) }

func (r *roff) entry(term string, sentences ...string) {
	fmt.Fprintf(r, ".TP\n\\fB%s\\fR\n%s\n", escape(term), escape(strings.Join(strings.Fields(strings.Join(sentences, " ")), " ")))
	r.afterTitle = false
}

// labelled returns a sentence, or nothing for no value.
func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value + "."
}

func (r *roff) flags(flags []flag) {
	for _, f := range flags {
		r.entry(f.spelling(), sentence(f.meaning), labelled("Default:", f.initial), labelled("Variable:", f.variable))
	}
}

func (p Program) man() string {
	var r roff
	r.title("SH", "NAME")
	r.paragraph(p.Name + " - " + strings.ToLower(p.summary[:1]) + p.summary[1:])
	r.title("SH", "SYNOPSIS")
	r.paragraph(code(p.Name) + " COMMAND [ARGUMENTS] [FLAGS]")
	r.title("SH", "DESCRIPTION")
	r.paragraph(manners)
	r.about(p.about...)
	r.title("SH", "COMMANDS")
	for _, c := range p.commands {
		r.title("SS", c.synopsis)
		lead := sentence(c.summary)
		for _, title := range c.shared {
			lead += " It takes the " + strings.ToUpper(title) + "."
		}
		r.paragraph(lead)
		r.about(c.about...)
		r.flags(c.flags)
	}
	for _, group := range p.shared {
		r.title("SH", strings.ToUpper(group.title))
		r.flags(group.flags)
	}
	return r.String()
}

func configMan(node Program) string {
	var r roff
	r.title("SH", "NAME")
	r.paragraph(configPage + " - the configuration file of a Highwater node")
	r.title("SH", "SYNOPSIS")
	r.paragraph(code(node.Name+" run --config") + " FILE")
	r.title("SH", "DESCRIPTION")
	r.paragraph(aboutConfig)
	r.paragraph(aboutSizes + "\n" + aboutDurations)
	r.title("SH", "FLAGS")
	for _, f := range node.fileFlags() {
		r.entry(f.names[0]+"="+f.fileValue(), sentence(f.meaning), labelled("Default:", f.initial))
	}
	r.title("SH", "NODE SETTINGS")
	r.paragraph(aboutNodeSettings)
	for _, s := range settings.NodeReference() {
		r.entry(s.Key, s.Doc, labelled("Takes", s.Allowed), labelled("Default:", s.Default))
	}
	r.title("SH", "TOPIC SETTINGS")
	r.paragraph(aboutTopicSettings)
	for _, s := range settings.TopicReference() {
		r.entry(s.Key, s.Doc, labelled("Takes", s.Allowed), labelled("Default:", s.Default), labelled("Node key:", s.NodeKey))
	}
	r.title("SH", "FILES")
	r.entry("/etc/highwater/node.conf", "The file of the Debian package's service.")
	return r.String()
}
