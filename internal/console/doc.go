// Package console serves the web console: its pages, which are embedded from the directory web, and
// the JSON API that they read. docs/console.md and docs/api.md describe them.
//
// It changes nothing and keeps nothing. Figures come from the monitor and records from a search,
// each a whole answer before a byte of it is sent, so a slow browser holds up only its own connection.
// Under --auth, each answer holds only what the access rules let its user see.
package console
