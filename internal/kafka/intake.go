package kafka

import (
	"fmt"
	"io"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/settings"
	"highwater/internal/units"
)

const (
	// maxPartBytes is the largest step in which a frame is given memory as it arrives.
	maxPartBytes = 256 << 10
	// largeFrameBytes is above what most clients send by default.
	largeFrameBytes = 2 * units.MiB
	// maxAdminBytes has room for a header and a call's JSON. Only a restore sends more.
	maxAdminBytes = 128 << 10
)

// lane is the budgets that a kind of frame passes through.
//
// A frame's length is only a claim, so memory follows the bytes: a frame is read in parts, none larger
// than what came before it. That costs a copy, which a connection that has already delivered half as
// much is spared while there is credit. So clients that announce frames and stall hold little, and
// not the memory through which a running producer's frames pass.
type lane struct {
	credit purpose   // frames that were given all their memory before they arrived
	parts  *arrivals // the other frames, while they arrive
	frames purpose   // frames on credit, and all that have arrived, until they are answered
}

// lanes keep other APIs from queueing behind producers, and usual frames behind large ones.
type lanes struct{ produce, largeProduce, other lane }

func newLanes(s settings.Node) lanes {
	return lanes{
		produce:      lane{forProduceCredit, newArrivals(s.QueuedRequestBytes / 2), forProduce},
		largeProduce: lane{forProduceCredit, newArrivals(s.QueuedRequestBytes / 4), forProduce},
		other:        lane{forOtherCredit, newArrivals(otherFramesBytes), forOtherFrames},
	}
}

func (l *lanes) of(p prefix) lane {
	switch {
	case p.api.start == nil:
		return l.other
	case int64(p.size) > largeFrameBytes:
		return l.largeProduce
	}
	return l.produce
}

// checkAdminSize keeps the large frames of our own API for those who may restore records.
func (c *conn) checkAdminSize(p prefix) error {
	if p.api.key != admin.Key || p.size <= maxAdminBytes || c.server.guard.AllowedAny(c.session.principal, access.Write, access.TopicType) {
		return nil
	}
	return fmt.Errorf("%w: an administrative call has %d bytes, and the limit is %d for a user who may write to no topic", errBadRequest, p.size, maxAdminBytes)
}

// frame is what follows a request's prefix, and what was taken for it from its lane's frames.
type frame struct {
	rest   []byte
	charge int
}

func (c *conn) readFrame(p prefix) (frame, error) {
	// A client must fill the read buffer before it gets any memory, so a small frame never holds
	// memory while we wait for its bytes.
	total := 4 + p.size
	if _, err := c.peek(min(total, readBufferBytes)); err != nil {
		return frame{}, err
	}
	l := c.server.lanes.of(p)
	frames, credit := &c.memory[l.frames], &c.memory[l.credit]
	in := transfer{conn: c, lane: l.parts}
	charge := min(p.size, frames.budget.size)
	small, trusted := total <= readBufferBytes, int64(total) <= 2*c.delivered && total <= credit.budget.size
	if small && c.pipeline.empty() {
		charge = 0
	}
	// Credit is taken after the wait. Else producers that outrun the disk would use it up by waiting,
	// and the others would then wait with their frames in memory.
	if small || trusted {
		if err := frames.take(c.reading, charge); err != nil {
			return frame{}, err
		}
	}
	var whole []byte
	var err error
	switch {
	case small:
		whole, err = c.readAtOnce(&in, total)
	case trusted && credit.tryTake(total):
		whole, err = c.readAtOnce(&in, total)
		credit.release(total)
	default:
		if trusted {
			frames.release(charge)
		}
		share := l.parts.newClaim()
		defer share.release()
		if whole, err = c.readInParts(&in, total, share); err == nil {
			err = frames.take(c.reading, charge)
		}
	}
	if err != nil {
		return frame{}, err
	}
	c.delivered += int64(total)
	return frame{whole[prefixSize:], charge}, nil
}

func (c *conn) readAtOnce(in *transfer, total int) ([]byte, error) {
	whole := make([]byte, total)
	return whole, c.readFull(in, whole)
}

func (c *conn) readInParts(in *transfer, total int, share *claim) (whole []byte, err error) {
	var parts [][]byte
	arrived, overdrawn := 0, false
	// Joining a huge frame at its end would need its memory twice.
	for arrived < total && (!overdrawn || arrived < total/8) {
		size := min(max(arrived, readBufferBytes), maxPartBytes, total-arrived)
		if !overdrawn {
			if overdrawn, err = share.take(c.reading, size, in.excuse); err != nil {
				return nil, err
			}
		}
		part := make([]byte, size)
		if err := c.readFull(in, part); err != nil {
			return nil, err
		}
		parts, arrived = append(parts, part), arrived+size
	}
	collectBefore(total)
	whole = make([]byte, 0, total)
	for _, part := range parts {
		whole = append(whole, part...)
	}
	return whole[:total], c.readFull(in, whole[arrived:total])
}

func (c *conn) readFull(in *transfer, into []byte) error {
	if c.in.Buffered() >= len(into) {
		_, err := io.ReadFull(c.in, into)
		return err
	}
	return in.run(c.reading, func() (int64, error) {
		n, err := io.ReadFull(c.in, into)
		into = into[n:]
		return int64(n), c.checkRead(err)
	})
}
