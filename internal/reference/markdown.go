package reference

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"highwater/internal/settings"
)

const generated = "<!-- `make docs` writes this page from the code. -->"

// page is Markdown under construction.
type page struct{ strings.Builder }

func (p *page) block(text string) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	p.WriteString(text + "\n")
}

// table leaves out the columns that no row fills.
func (p *page) table(titles []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	lines := make([]string, len(rows)+2)
	for column, title := range titles {
		if !slices.ContainsFunc(rows, func(row []string) bool { return row[column] != "" }) {
			continue
		}
		lines[0] += "| " + title + " "
		lines[1] += "|---"
		for i, row := range rows {
			lines[i+2] += "| " + strings.ReplaceAll(row[column], "|", `\|`) + " "
		}
	}
	p.block(strings.Join(lines, "|\n") + "|")
}

func (p *page) about(passages []passage) {
	for _, passage := range passages {
		switch {
		case passage.isExample:
			p.block("```sh\n" + passage.text + "\n```")
		case passage.text != "Example:" && passage.text != "Examples:": // a block of code needs no such title
			p.block(prose(passage.text))
		}
	}
}

func (p *page) flags(flags []flag) {
	var rows [][]string
	for _, f := range flags {
		initial := code(f.initial)
		if f.initialIsProse {
			initial = prose(f.initial)
		}
		rows = append(rows, []string{code(f.spelling()), prose(f.meaning), initial, code(f.variable)})
	}
	p.table([]string{"Flag", "Meaning", "Default", "Variable"}, rows)
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func link(title string) string {
	return fmt.Sprintf("[%s](#%s)", title, strings.ToLower(strings.ReplaceAll(title, " ", "-")))
}

// markup matches a span of code, a flag, or a character to which Markdown gives a meaning.
var markup = regexp.MustCompile("`[^`]*`" + `|--[a-z][a-z-]*|[\\*<]`)

// prose turns the plain text of --help into Markdown.
func prose(text string) string {
	return markup.ReplaceAllStringFunc(text, func(found string) string {
		switch found[0] {
		case '`':
			return found
		case '-':
			return code(found)
		}
		return `\` + found
	})
}

// CommandsPage returns docs/commands.md.
func CommandsPage() string {
	var p page
	p.block("# Commands")
	p.block(generated)
	p.block(manners)
	programs := []Program{Client(), Node()}
	var contents [][]string
	for _, program := range programs {
		for _, c := range program.commands {
			if c.depth == 0 {
				contents = append(contents, []string{link(c.name), prose(c.summary)})
			}
		}
	}
	p.table([]string{"Command", "What it does"}, contents)

	for _, program := range programs {
		p.block("## " + program.Name)
		p.block(prose(sentence(program.summary)))
		p.about(program.about)
		for _, group := range program.shared {
			p.block("### " + group.title)
			p.flags(group.flags)
		}
		for _, c := range program.commands {
			p.block(strings.Repeat("#", 3+c.depth) + " " + c.name)
			lead := prose(sentence(c.summary))
			if c.synopsis != c.name {
				lead = code(c.synopsis) + ": " + lead
			}
			for _, title := range c.shared {
				lead += " It takes the " + link(strings.ToLower(title)) + "."
			}
			p.block(lead)
			p.about(c.about)
			p.flags(c.flags)
		}
	}
	return p.String()
}

// SettingsPage returns docs/settings.md.
func SettingsPage() string {
	var p page
	p.block("# Settings")
	p.block(generated)
	p.block(aboutSizes + "\n" + aboutDurations)
	rows := func(all []settings.Reference) (rows [][]string) {
		for _, s := range all {
			rows = append(rows, []string{code(s.Key), code(s.NodeKey), prose(s.Default), prose(s.Allowed), prose(s.Doc)})
		}
		return rows
	}
	titles := []string{"Key", "Node key", "Default", "Takes", "Meaning"}
	p.block("## Node settings")
	p.block(aboutNodeSettings)
	p.table(titles, rows(settings.NodeReference()))
	var orders []string
	for _, pair := range settings.Ordered() {
		orders = append(orders, "- "+code(pair[0])+" ≤ "+code(pair[1]))
	}
	p.block("A node refuses to start unless:")
	p.block(strings.Join(orders, "\n"))
	p.block("## Topic settings")
	p.block(aboutTopicSettings)
	p.table(titles, rows(settings.TopicReference()))
	return p.String()
}
