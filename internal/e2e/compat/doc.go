// Package compat holds this release to what earlier ones promised: it opens the data that they
// stored, and pins the programs' interfaces. See docs/compatibility.md.
package compat
