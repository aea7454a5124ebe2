package types

// Offset numbers the records of a partition from 0. Only compaction leaves gaps.
type Offset int64

// NoOffset is Kafka's value for an offset that is absent or unknown.
const NoOffset Offset = -1

// Index numbers the entries of a Raft log from 1. An entry holds any number of records, or none.
type Index uint64

// Term is a Raft term. Kafka clients know it as the leader epoch.
type Term uint64

// LeaderEpoch is a term as the Kafka protocol carries it.
type LeaderEpoch int32

// NoLeaderEpoch is an unknown epoch. In a request it skips the epoch check.
const NoLeaderEpoch LeaderEpoch = -1

// Epoch returns the leader epoch that clients see for the term.
func (t Term) Epoch() LeaderEpoch { return LeaderEpoch(t) }

// Timestamp is a time in milliseconds since 1970, as in a Kafka record.
type Timestamp int64

// NoTimestamp is Kafka's value for an absent time.
const NoTimestamp Timestamp = -1

// Position names an entry of a Raft log. Two logs that have an entry of the same index and term
// have the same entries up to there, but for what their archives have shed.
type Position struct {
	Index Index
	Term  Term
}
