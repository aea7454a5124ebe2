// Package membership is Kafka's classic group protocol as a deterministic state machine: who is in
// a group, which generation it is, and what each member was assigned.
//
// A Group reads no clock, starts no goroutine and does no I/O. Its owner passes the time to every
// call, calls Tick when Deadline comes, and makes one call at a time.
//
// The owner also keeps the group durable. Whenever Revision has moved, it stores what Encode gives
// before it passes on a reply to a join, a sync or a leave. A successor that calls Restore then
// knows every generation, member id and assignment that a client was told, and goes on from there.
//
// Subscriptions and assignments are opaque bytes. Eager and cooperative assignment differ only in
// what the clients put into them, and in how many rebalances they ask for.
package membership
