// Package clientsuite tests Highwater with the Kafka clients that people use. It is a module of its
// own, so that those clients stay out of the product's go.mod. `make test-clients` runs it.
//
// Each client is wrapped in a driver, a program under drivers/ that all tests use alike:
//
//	DRIVER create   BROKERS TOPIC PARTITIONS REPLICAS
//	DRIVER produce  BROKERS TOPIC CODEC default|all
//	DRIVER consume  BROKERS TOPIC GROUP
//	DRIVER trim     BROKERS TOPIC PARTITION OFFSET
//	DRIVER transact BROKERS TOPIC TRANSACTIONAL-ID
//	DRIVER relay    BROKERS TOPIC TO-TOPIC GROUP
//
// A record is a line, KEY:VALUE. produce sends its standard input with the client's default acks or
// with acks=all, and prints the records that were acknowledged. consume prints what it reads, from
// the beginning if the group has no offset. On SIGTERM it closes the client, which commits.
// trim is DeleteRecords, for the clients that have it.
//
// transact reads records and the lines "commit" and "abort", prints each line once it is done, and
// exits at the first failure. relay prints each committed record, and copies it in a transaction of
// its own that also holds the group's offset. At the value "poison" it aborts that, and ends.
//
// For produce and consume, a driver takes TLS and SASL from the variables of the highwater client:
// HIGHWATER_TLS_CA, _TLS_CERT, _TLS_KEY, _SASL_MECHANISM, _SASL_USER and _SASL_PASSWORD.
//
// A driver leaves every other setting at the client's default.
package clientsuite
