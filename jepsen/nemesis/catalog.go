package nemesis

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"highwater/internal/suggest"
	"highwater/jepsen/history"
	"highwater/jepsen/host"
)

// layer is a set of the parts of the system that a fault harms. An episode has at most one fault in each.
// They are injected in this order, as a host without power takes no further fault.
type layer int

const (
	storageLayer layer = 1 << iota
	membersLayer
	clockLayer
	networkLayer
	processLayer
)

// Fault is one kind of fault.
type Fault struct {
	Name, Family, Doc string
	// Needs is empty if every kind of host will do.
	Needs  host.Ability
	layer  layer
	inject func(*injection, context.Context) error
}

// The families that the plan treats specially.
const (
	power   = history.PowerFamily
	members = "members"
)

// Catalog lists every fault.
var Catalog = []*Fault{
	{"kill-one", "kill", "SIGKILL to a leader", "", processLayer, kill(aLeader)},
	{"kill-majority", "kill", "SIGKILL to a majority", "", processLayer, kill(aMajority)},
	{"kill-all", "kill", "SIGKILL to all nodes", "", processLayer, kill(allNodes)},
	{"stop", "kill", "SIGTERM to a leader", "", processLayer, (*injection).stop},
	{"pause-one", "pause", "SIGSTOP to a leader", "", processLayer, pause(aLeader)},
	{"pause-majority", "pause", "SIGSTOP to a majority", "", processLayer, pause(aMajority)},
	{"partition-one", "partition", "one node loses its peers and the clients", host.CanPartition, networkLayer, (*injection).isolateOne},
	{"partition-leader", "partition", "a leader loses its peers, while clients still reach it", host.CanPartition, networkLayer, (*injection).isolateLeader},
	{"partition-minority", "partition", "the largest minority, with a leader in it, loses the majority", host.CanPartition, networkLayer, (*injection).split},
	{"partition-ring", "partition", "each node reaches only two neighbors; of three nodes, two lose each other", host.CanPartition, networkLayer, (*injection).ring},
	{"partition-one-way", "partition", "a leader's packets to its peers are lost, or theirs to it", host.CanPartition, networkLayer, (*injection).oneWay},
	{"loss", "network", "10 to 40% of a leader's packets are lost", host.CanLose, networkLayer, (*injection).lose},
	{"delay", "network", "a leader's packets take 50 to 250 ms, with jitter", host.CanDelay, networkLayer, (*injection).delay},
	{"power-one", power, "a leader loses power", host.CanPowerOff, processLayer, powerOff(aLeader)},
	{"power-majority", power, "a majority loses power at once", host.CanPowerOff, processLayer, powerOff(aMajority)},
	{history.Blackout, power, "all nodes lose power at once", host.CanPowerOff, processLayer, powerOff(allNodes)},
	{"torn-tail", "files", "a node's logs end in an unfinished write", "", storageLayer, (*injection).tearTails},
	{"flipped-bit", "files", "one bit changes in any file of a stopped node's replica", "", storageLayer, damageReplica(flipBit(replicaFile))},
	{"flipped-live", "files", "one bit changes in each log of a running node", host.CanEditLive, storageLayer, (*injection).flipLive},
	{"flipped-twice", "files", "one bit changes in each log of two nodes, in different entries", "", storageLayer, (*injection).flipTwice},
	{"missing-file", "files", "a file of a replica is deleted", "", storageLayer, damageReplica(remove(replicaFile))},
	{"missing-replica", "files", "the directory of a replica is deleted", "", storageLayer, damageReplica(remove(replicaDir))},
	// Healing wipes the node, so no only copy may move there meanwhile.
	{"node-file", "files", "a node's identity, votes or metadata get a flipped bit, or are deleted", "", storageLayer | membersLayer, (*injection).damageNode},
	{"wipe", "files", "a node restarts with an empty data directory", "", storageLayer, (*injection).wipe},
	{"disk-full", "disk", "a leader's free space falls below the floor, or to nothing", host.CanFillDisk, storageLayer, fillDisk(aLeader)},
	{"disk-full-all", "disk", "the same on all nodes", host.CanFillDisk, storageLayer, fillDisk(allNodes)},
	{"io-error", "disk", "a leader's disk fails every call", host.CanFailDisk, storageLayer, (*injection).failDisk},
	// It may have to wipe a host first, which needs a sound disk.
	{"join", members, "a node joins, and the cluster is rebalanced", host.CanJoin, storageLayer | membersLayer, (*injection).join},
	{"drain", members, "a leader is drained and removed", host.CanJoin, membersLayer, (*injection).drain},
	{"remove-dead", members, "a node dies for good, and is removed", host.CanJoin, storageLayer | membersLayer, (*injection).removeDead},
	{"reassign", members, "partitions move to random nodes, and some moves are cancelled", "", membersLayer, (*injection).reassign},
	// The piling up needs sound disks.
	{"rebalance", members, "replicas are piled up on the same nodes, and rebalanced", "", storageLayer | membersLayer, (*injection).rebalance},
	// The last copy that it leaves could be a damaged one.
	{"set-factor", members, "a topic's replication factor changes, and changes back", "", storageLayer | membersLayer, (*injection).setFactor},
	{"clock-jump", "clock", "a leader's clock jumps by up to an hour, either way", host.CanShiftClock, clockLayer, (*injection).shiftClock},
}

// Select returns the faults that a list of names and families stands for. "all" is whatever the
// hosts can do, and "none" is nothing.
func Select(list string, can func(host.Ability) bool) ([]*Fault, error) {
	chosen, words := map[*Fault]bool{}, []string{"all", "none"}
	for _, f := range Catalog {
		words = append(words, f.Family, f.Name)
	}
	for word := range strings.SplitSeq(list, ",") {
		if word = strings.TrimSpace(word); !slices.Contains(words, word) {
			if near, ok := suggest.Nearest(word, words); ok {
				return nil, fmt.Errorf("there is no fault %q; did you mean %s?", word, near)
			}
			return nil, fmt.Errorf("there is no fault %q; `jepsen faults` lists them", word)
		}
		for _, f := range Catalog {
			named, possible := word == f.Name || word == f.Family, f.Needs == "" || can(f.Needs)
			if named && !possible {
				return nil, fmt.Errorf("%s needs hosts that can cause %s; choose others with --hosts", f.Name, f.Needs)
			}
			chosen[f] = chosen[f] || named || word == "all" && possible
		}
	}
	return slices.DeleteFunc(slices.Clone(Catalog), func(f *Fault) bool { return !chosen[f] }), nil
}
