package console

import (
	"context"
	"unicode/utf8"

	"highwater/internal/access"
	"highwater/internal/batch"
	"highwater/internal/console/search"
	"highwater/internal/types"
)

type recordsAnswer struct {
	AnsweredBy      types.NodeID `json:"answered_by"`
	Records         []recordRow  `json:"records"`
	Cursor          string       `json:"cursor"`
	Done            bool         `json:"done"`
	Remaining       int64        `json:"remaining"`
	Undecided       int64        `json:"undecided"`
	Skipped         int64        `json:"skipped"`
	ScannedRecords  int64        `json:"scanned_records"`
	ScannedBytes    int64        `json:"scanned_bytes"`
	Partitions      int          `json:"partitions"`
	TopicPartitions int          `json:"topic_partitions"`
	Problems        []problemRow `json:"problems"`
}

type recordRow struct {
	Partition   types.PartitionID `json:"partition"`
	Offset      types.Offset      `json:"offset"`
	Timestamp   types.Timestamp   `json:"timestamp"`
	Key         *field            `json:"key"`
	Value       *field            `json:"value"`
	Headers     []headerRow       `json:"headers"`
	HeaderCount int               `json:"header_count"`
	Commands    []command         `json:"commands"`
}

type headerRow struct {
	Key   *field `json:"key"`
	Value *field `json:"value"`
}

// field has Text if its bytes are UTF-8, and else Base64.
type field struct {
	Size   int     `json:"size"`
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
	Cut    bool    `json:"cut,omitempty"`
}

type problemRow struct {
	Partition types.PartitionID `json:"partition"`
	Reason    string            `json:"reason"`
}

func (n *Node) records(ctx context.Context, r *request) (any, error) {
	q := queryOf(r)
	if err := r.finishNeeding(access.Read, access.Topic(r.topic)); err != nil {
		return nil, err
	}
	found, err := n.Search(ctx, q)
	if err != nil {
		return nil, err
	}
	return recordsAnswer{
		AnsweredBy: n.ID, Cursor: found.Cursor.String(), Done: found.Done,
		Remaining: found.Remaining, Undecided: found.Undecided, Skipped: found.Skipped,
		ScannedRecords: found.ScannedRecords, ScannedBytes: found.ScannedBytes,
		Partitions: found.Partitions, TopicPartitions: found.TopicPartitions,
		Records: each(found.Records, func(m search.Record) recordRow {
			headers := each(m.Headers, func(h [2]batch.Excerpt) headerRow { return headerRow{fieldOf(h[0]), fieldOf(h[1])} })
			return recordRow{m.Partition, m.Offset, m.Timestamp, fieldOf(m.Key), fieldOf(m.Value), headers, m.HeaderCount, n.recordCommands(q.Topic, m)}
		}),
		Problems: each(found.Problems, func(p search.Problem) problemRow { return problemRow(p) }),
	}, nil
}

func queryOf(r *request) search.Query {
	q := search.Query{Topic: r.topic, Partitions: r.partitions().list(search.MaxPartitions), Terms: search.Terms{
		Start: search.Start{Offset: optional[types.Offset](r, "offset"), Time: optional[types.Timestamp](r, "time"), Last: optional[int64](r, "last")},
		Text:  []byte(r.text("text")),
		Limit: r.number("limit", 50, 1, search.MaxLimit),
		Cut:   r.number("cut", 4<<10, search.MaxFilterBytes, search.MaxCut),
	}}
	if key := r.text("key"); key != "" {
		q.Key = []byte(key)
	}
	if s := q.Start; s.Offset != nil && (s.Time != nil || s.Last != nil) || s.Time != nil && s.Last != nil {
		r.refuse("give only one of offset, time and last")
	}
	if cursor := r.text("cursor"); cursor != "" {
		var err error
		if q.Cursor, err = search.ParseCursor(cursor); err != nil {
			r.refuse("%v", err)
		}
	}
	return q
}

func fieldOf(e batch.Excerpt) *field {
	if e.Size < 0 {
		return nil
	}
	f := &field{Size: e.Size, Cut: len(e.Head) < e.Size}
	text := e.Head
	// A cut may fall within a character, which does not make the rest binary.
	for back := 1; f.Cut && back < utf8.UTFMax && back <= len(e.Head); back++ {
		if at := len(e.Head) - back; !utf8.FullRune(e.Head[at:]) {
			text = e.Head[:at]
		}
	}
	if utf8.Valid(text) {
		f.Text = new(string(text))
	} else {
		f.Base64 = e.Head
	}
	return f
}
