// Package version says which build of Highwater is running.
package version
