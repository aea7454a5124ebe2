// Package check judges a history. It uses nothing else, so a stored history gets the same verdict.
package check
