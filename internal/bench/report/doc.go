// Package report turns the figures of single runs into medians, ratios and verdicts, and writes them
// as JSON, Markdown and SVG.
package report
