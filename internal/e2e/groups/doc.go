// Package groups tests consumer groups against real nodes. It has no code of its own.
package groups
