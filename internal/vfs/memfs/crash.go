package memfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// sectorSize is the aligned unit of a write that a crash keeps or loses whole.
// It is far below a real disk's, so that small tests tear everything.
const sectorSize = 32

// node is a file or a directory, as readers see it and as the disk holds it.
type node struct {
	data, syncedData []byte
	changes          []change // since the last Sync

	names, syncedNames links   // nil for a file
	linked             []links // since the last SyncDir
}

// links maps names to nodes. As a change to a directory it is atomic, and nil removes the name.
type links map[string]*node

type changeKind int

const (
	write          changeKind = iota
	abandonedWrite            // its Sync failed: the file grows, but the bytes never arrive
	truncation                // to position
)

type change struct {
	kind     changeKind
	position int
	data     []byte
}

func newDir() *node { return &node{names: links{}, syncedNames: links{}} }

func (n *node) isDir() bool { return n.names != nil }

func (n *node) link(l links) {
	l.applyTo(n.names)
	n.linked = append(n.linked, l)
}

func (l links) applyTo(names links) {
	for name, target := range l {
		if target == nil {
			delete(names, name)
		} else {
			names[name] = target
		}
	}
}

func (n *node) syncNames() {
	for _, l := range n.linked {
		l.applyTo(n.syncedNames)
	}
	n.linked = nil
}

func (n *node) change(c change) {
	n.data = c.applyTo(n.data)
	n.changes = append(n.changes, c)
}

func (c change) applyTo(data []byte) []byte {
	data = grow(data, c.position+len(c.data))
	switch c.kind {
	case write:
		copy(data[c.position:], c.data)
	case truncation:
		data = data[:c.position]
	case abandonedWrite:
	}
	return data
}

func grow(data []byte, size int) []byte {
	return append(data, make([]byte, max(0, size-len(data)))...)
}

func (n *node) syncData() {
	for _, c := range n.changes {
		n.syncedData = c.applyTo(n.syncedData)
	}
	n.changes = nil
}

func (n *node) abandonWrites() {
	for i, c := range n.changes {
		if c.kind == write {
			n.changes[i].kind = abandonedWrite
		}
	}
}

// Crash returns what a loss of power at this instant would leave, as a new file system without a
// hook. The seed chooses among the outcomes. The receiver is unchanged and can be crashed again.
func (m *FS) Crash(seed uint64) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := crash{rand.New(rand.NewPCG(seed, 0))}
	return &FS{root: c.survivor(m.root)}
}

type crash struct{ *rand.Rand }

// luck returns a coin that says whether a change survives. Its bias differs from node to node,
// since "all", "none" and "all but one" find more bugs than a fair coin does.
func (c crash) luck() func() bool {
	odds := []float64{0, 0.5, 0.9, 1}[c.IntN(4)]
	return func() bool { return c.Float64() < odds }
}

func (c crash) survivor(n *node) *node {
	if !n.isDir() {
		data := c.survivingData(n)
		return &node{data: data, syncedData: slices.Clone(data)}
	}
	names, survives := maps.Clone(n.syncedNames), c.luck()
	for _, l := range n.linked {
		if survives() {
			l.applyTo(names)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		names[name] = c.survivor(names[name])
	}
	return &node{names: names, syncedNames: maps.Clone(names)}
}

func (c crash) survivingData(n *node) []byte {
	data, survives := slices.Clone(n.syncedData), c.luck()
	for _, ch := range n.changes {
		if ch.kind == truncation {
			if survives() {
				data = ch.applyTo(data)
			}
			continue
		}
		if c.IntN(2) == 0 {
			data = c.growBlindly(data, ch.position+len(ch.data))
		}
		for position, rest := ch.position, ch.data; len(rest) > 0; {
			size := min(len(rest), sectorSize-position%sectorSize)
			if survives() {
				data = change{kind: write, position: position, data: rest[:size]}.applyTo(data)
			}
			position, rest = position+size, rest[size:]
		}
	}
	return data
}

// growBlindly stands for a new size that reached the disk before the data did.
func (c crash) growBlindly(data []byte, size int) []byte {
	if c.IntN(2) == 0 {
		return grow(data, size)
	}
	for len(data) < size {
		data = append(data, byte(c.Uint32()))
	}
	return data
}
