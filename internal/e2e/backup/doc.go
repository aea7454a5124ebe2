// Package backup tests `highwater backup` and `highwater restore` as an operator runs them.
package backup
