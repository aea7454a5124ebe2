// Package settings defines the settings of nodes and of topics: their keys, defaults and ranges.
//
// Where Kafka has a setting, it has Kafka's name and meaning, and values are reported in Kafka's
// plain form. Values may be given with units too. To add a setting, add a field to Node or Topic and
// a row to the table beside it, then run `make docs`.
package settings
