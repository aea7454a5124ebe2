package kafka

import (
	"context"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/diskspace"
	"highwater/internal/types"
)

var describeLogDirsLayout = layout{structs(stringField, values(int32Field))}

// describeLogDirs describes this node's one directory, with those of the partitions that it holds.
func (s *Server) describeLogDirs(_ context.Context, c call, req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	if resp.ErrorCode = s.errorCode(c.onCluster()); resp.ErrorCode != 0 { // before version 3, the empty list says it
		return resp
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = s.cluster.Dir().Path
	if absolute, err := filepath.Abs(dir.Dir); err == nil {
		dir.Dir = absolute
	}
	if disk, err := diskspace.Measure(dir.Dir); err != nil {
		dir.ErrorCode = kerr.KafkaStorageError.Code
	} else {
		dir.TotalBytes, dir.UsableBytes = disk.Total, disk.Free
	}

	for name, partitions := range partitionsOrAll(s.cluster.State(), req.Topics, func(t kmsg.DescribeLogDirsRequestTopic) (string, []int32) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewDescribeLogDirsResponseDirTopic()
		topic.Topic = name
		for _, id := range partitions {
			// The offset lag stays 0. It is how far a replica's end is behind its own high watermark.
			if replica, err := s.cluster.Replica(name, types.PartitionID(id)); err == nil {
				out := kmsg.NewDescribeLogDirsResponseDirTopicPartition()
				out.Partition, out.Size = id, *replica.Status().SizeBytes
				topic.Partitions = append(topic.Partitions, out)
			}
		}
		if len(topic.Partitions) > 0 {
			dir.Topics = append(dir.Topics, topic)
		}
	}
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}
