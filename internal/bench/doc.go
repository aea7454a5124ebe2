// Bench measures Highwater against its targets, beside NATS JetStream, Apache Kafka and the bare
// disk. Run it with `make bench`.
//
// It is a module of its own, to keep the NATS server and client out of the product's dependencies.
//
//	rows.go       the table: workloads, systems and targets
//	workloads.go  what a run does
//	suite.go      the order of runs, and what happens between them
//	system        starting, watching and stopping what is measured
//	report        medians, ratios and verdicts, and their formats
package main
