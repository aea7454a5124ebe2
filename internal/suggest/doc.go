// Package suggest finds what a user probably meant by a mistyped name.
package suggest
