// Command jepsen runs real Highwater nodes under load and faults, and checks what clients saw.
// docs/faults.md is its manual.
package main
