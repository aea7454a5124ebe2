package admin

import (
	"slices"
	"time"

	"highwater/internal/shell"
	"highwater/internal/types"
)

// CheckHealth is for any node, and needs no quorum.
var CheckHealth = Call[struct{}, Health]{"check_health"}

// Health is the cluster's alerts. `cluster health --format json` prints it as is.
type Health struct {
	ClusterID  string       `json:"cluster_id"`
	AnsweredBy types.NodeID `json:"answered_by"`
	// JudgedBy is the node that keeps the alerts. It is -1 while there is none, as just after a
	// start, and Alerts may then be out of date.
	JudgedBy types.NodeID `json:"judged_by"`
	Nodes    int          `json:"nodes"`
	// Down are the nodes that do not answer, even if not yet for long enough to raise an alert.
	Down []types.NodeID `json:"nodes_down"`
	// Alerts are firing, the gravest first. Cleared have lately stopped, the latest first.
	Alerts  []Alert `json:"alerts"`
	Cleared []Alert `json:"cleared"`
}

// Within returns what a user may know who can describe only some subjects. An alert that touches
// another loses those names and its wording, but stays, or a sick cluster would look well.
func (h Health) Within(mayDescribe func(Subject) bool) Health {
	hidden := func(p Place) bool { return !mayDescribe(p.Subject) }
	h.Alerts, h.Cleared = slices.Clone(h.Alerts), slices.Clone(h.Cleared)
	for _, alerts := range [][]Alert{h.Alerts, h.Cleared} {
		for i := range alerts {
			a := &alerts[i]
			a.Places = slices.DeleteFunc(slices.Clone(a.Places), hidden)
			if !mayDescribe(a.Subject) {
				a.Subject = Subject{Node: a.Node}
			}
			if hidden(a.Worst) {
				a.Worst = Place{Subject: a.Subject, Partition: -1}
				a.Summary, a.Cause = "It concerns a topic or group that you may not describe", "Not shown."
				a.Next, a.Command = "Ask somebody who may, or see what your rules allow.", "highwater acl list"
			}
		}
	}
	return h
}

// AlertKind names a rule.
type AlertKind string

// The rules.
const (
	AlertNodeDown        AlertKind = "node_down"
	AlertNoLeader        AlertKind = "no_leader"
	AlertBelowMinInSync  AlertKind = "below_min_insync"
	AlertHWStalled       AlertKind = "hw_stalled"
	AlertDamage          AlertKind = "damage"
	AlertDiskLow         AlertKind = "disk_low"
	AlertUnderReplicated AlertKind = "under_replicated"
	AlertHWGap           AlertKind = "hw_gap"
	AlertUnreadExpiring  AlertKind = "unread_expiring"
	AlertConsumerStalled AlertKind = "consumer_stalled"
	AlertConsumerBehind  AlertKind = "consumer_behind"
	AlertTransactionOpen AlertKind = "transaction_open"
)

// AlertKinds lists every rule, causes before their effects.
var AlertKinds = []AlertKind{
	AlertNodeDown, AlertNoLeader, AlertBelowMinInSync, AlertHWStalled, AlertDamage, AlertDiskLow,
	AlertUnderReplicated, AlertHWGap, AlertUnreadExpiring, AlertConsumerStalled, AlertConsumerBehind, AlertTransactionOpen,
}

// Severity says how soon an alert needs a person.
type Severity string

// The severities.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
)

// Subject is what an alert is about. Its kind decides which fields are set.
type Subject struct {
	Node  types.NodeID `json:"node"` // or -1
	Topic string       `json:"topic,omitempty"`
	Group string       `json:"group,omitempty"`
}

// Place is one spot where a rule is broken.
type Place struct {
	Subject
	Partition types.PartitionID `json:"partition"` // or -1
}

// Alert is one rule, broken for one subject, from when it fired until it cleared. Its names and
// texts hold what users chose, so whoever shows them must escape them.
type Alert struct {
	// ID is new each time that an alert fires.
	ID       string    `json:"id"`
	Kind     AlertKind `json:"kind"`
	Severity Severity  `json:"severity"`
	// Subject is empty in the alert that stands for more subjects of a kind than are listed singly.
	Subject
	// Count is the number of places, of which Places names some.
	Count  int     `json:"count"`
	Places []Place `json:"places"`
	// Worst is the place of which the texts speak.
	Worst Place `json:"worst"`

	Summary string `json:"summary"`
	Cause   string `json:"cause"`
	// Next is the next step in words, Command is one for a shell, and Runbook a page of the manual.
	Next    string `json:"next"`
	Command string `json:"command"`
	Runbook string `json:"runbook"`

	// Clearing says that all is well again, but not yet for alert.clear.ms.
	Clearing  bool      `json:"clearing,omitempty"`
	FiredAt   time.Time `json:"fired_at"`
	ClearedAt time.Time `json:"cleared_at,omitzero"`
}

// Through returns the alert with a Command that reaches its cluster by these flags of the client.
func (a Alert) Through(flags []string) Alert {
	a.Command = shell.WithFlags(a.Command, flags...)
	return a
}
