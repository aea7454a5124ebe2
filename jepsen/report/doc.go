// Package report presents a run: as a few lines of text, and as one HTML file with plots that
// needs no script and no network.
package report
