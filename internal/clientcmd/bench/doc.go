// Package bench puts load on a log, measures it, and checks what comes back.
//
// It reaches the log through the Topic interface. Kafka implements that with the plain Kafka
// protocol, so every broker gets the same requests.
//
// The load often shares its cores with the brokers, so a record must cost little. A writer owns a
// fixed set of slots, each a value of random bytes that is made once. To send a record it stamps the
// end of a free slot, and the acknowledgement frees the slot again.
package bench
