// Package limits holds real nodes to their quotas, and to a cap on memory while clients misbehave.
package limits
