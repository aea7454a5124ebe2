package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
)

const (
	auditor = "auditor"
	// finalPatience is how long the final read may go without a record.
	finalPatience = 15 * time.Second
)

// ReadEverything records the final read of each partition, made by a new client.
func (w *Workload) ReadEverything(ctx context.Context) error {
	var readers errgroup.Group
	for _, p := range w.Layout {
		readers.Go(func() error {
			client, err := w.client(auditor, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.Topic: {p.ID: kgo.NewOffset().AtStart()}}))
			if err != nil {
				return err
			}
			defer client.Close()
			op := history.Op{Span: history.Span{Start: w.Recorder.Now()}, Kind: history.Final, Process: auditor, Partition: p.Name()}
			op.Records, err = w.readToEnd(ctx, client, p)
			w.end(op, err, history.Failed)
			return ctx.Err()
		})
	}
	return readers.Wait()
}

func (w *Workload) readToEnd(ctx context.Context, client *kgo.Client, p Partition) (records []history.Record, err error) {
	end := history.Op{Span: history.Span{Start: w.Recorder.Now()}, Kind: history.Watermark, Process: auditor, Partition: p.Name()}
	err = direct.Await(ctx, w.scale(finalPatience), func() error {
		ctx, cancel := context.WithTimeout(ctx, w.scale(finalPatience))
		defer cancel()
		listed, err := kadm.NewClient(client).ListEndOffsets(ctx, p.Topic)
		if offset, ok := listed.Lookup(p.Topic, p.ID); ok {
			end.Offset = types.Offset(offset.Offset)
			return offset.Err
		}
		return errors.Join(errors.New("no high watermark"), err)
	})
	if err != nil {
		return nil, err
	}
	w.end(end, nil, history.OK)

	for next := types.Offset(0); next < end.Offset; {
		patient, cancel := context.WithTimeout(ctx, w.scale(finalPatience))
		fetches := client.PollFetches(patient)
		cancel()
		if fetches.NumRecords() == 0 && fetches.Err() != nil {
			return records, fmt.Errorf("at offset %d of %d: %w", next, end.Offset, fetches.Err())
		}
		if records = append(records, convert(fetches.Records())...); len(records) > 0 {
			next = records[len(records)-1].Offset + 1
		}
	}
	return records, nil
}
