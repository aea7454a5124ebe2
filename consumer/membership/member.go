package membership

import (
	"bytes"
	"slices"
	"time"
)

const (
	// newcomerTimeout bounds the first join of a member. It cannot send heartbeats yet, so nothing
	// else would tell that it has given up.
	newcomerTimeout = 5 * time.Minute

	// maxIDPrefix is how much of a client's name goes into its member id.
	maxIDPrefix = 128

	// What a member, one of its protocols and an invitation count for, besides their text.
	memberOverhead   = 256
	protocolOverhead = 48
	invitationBytes  = 256
)

// Protocol is an assignment strategy that a member supports, with its subscription under it.
type Protocol struct {
	Name     string
	Metadata []byte
}

type member struct {
	id         string
	instanceID string
	profile
	assignment []byte

	newcomer bool // has not been part of a generation
	owesSync bool // has not asked for its assignment in this generation
	expires  time.Time

	// The replies that the member waits for, if any.
	onJoin func(JoinResult)
	onSync func(SyncResult)
}

// profile is what a member says about itself each time it joins.
type profile struct {
	clientID         string
	clientHost       string
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []Protocol // most preferred first
}

func (p *profile) bytes() int {
	n := len(p.clientID) + len(p.clientHost)
	for _, protocol := range p.protocols {
		n += protocolOverhead + len(protocol.Name) + len(protocol.Metadata)
	}
	return n
}

func (m *member) bytes() int {
	return memberOverhead + len(m.id) + len(m.instanceID) + m.profile.bytes()
}

// metadata returns the member's subscription under a protocol, and whether it supports that one.
func (m *member) metadata(protocol string) ([]byte, bool) {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

func (m *member) offers(protocols []Protocol) bool {
	return slices.EqualFunc(m.protocols, protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// heard starts the member's session afresh.
func (m *member) heard(now time.Time) {
	if !m.newcomer {
		m.expires = now.Add(m.sessionTimeout)
	}
}

// mortal reports whether the member's session can run out. One that waits for a reply sends no
// heartbeats, and is not to blame for that.
func (m *member) mortal() bool { return m.newcomer || (m.onJoin == nil && m.onSync == nil) }

func (m *member) answerJoin(r JoinResult) {
	if reply := m.onJoin; reply != nil {
		m.onJoin = nil
		reply(r)
	}
}

func (m *member) answerSync(r SyncResult) {
	if reply := m.onSync; reply != nil {
		m.onSync = nil
		reply(r)
	}
}

// refuse ends whatever the member waits for with an error.
func (m *member) refuse(err error) {
	m.answerJoin(refusedJoin(m.id, err))
	m.answerSync(SyncResult{Err: err})
}
