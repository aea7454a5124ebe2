// Package clientsuite tests Highwater with the Kafka clients that people use. It is a module of its
// own, so that those clients stay out of the product's go.mod. `make test-clients` runs it.
//
// Each client is wrapped in a driver, a program under drivers/ that all tests use alike:
//
//	DRIVER create  BROKERS TOPIC PARTITIONS REPLICAS
//	DRIVER produce BROKERS TOPIC CODEC default|all
//	DRIVER consume BROKERS TOPIC GROUP
//	DRIVER trim    BROKERS TOPIC PARTITION OFFSET
//
// A record is a line, KEY:VALUE. produce sends its standard input with the client's default acks or
// with acks=all, and prints the records that were acknowledged. consume prints what it reads, from
// the beginning if the group has no offset. On SIGTERM it closes the client, which commits.
// trim is DeleteRecords, for the clients that have it.
// A driver leaves every other setting at the client's default.
package clientsuite
