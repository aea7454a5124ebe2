// Package scratch makes temporary directories that do not pile up after crashes.
package scratch
