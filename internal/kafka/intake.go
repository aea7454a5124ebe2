package kafka

import (
	"bytes"
	"context"
	"io"
)

// maxPartBytes is the largest step in which a frame is given memory as it arrives.
const maxPartBytes = 256 << 10

// lane is the budgets that a kind of frame passes through.
//
// A frame's length is only a claim, so memory follows the bytes: a frame is read in parts, none larger
// than what came before it. That costs a copy, which a connection that has already delivered half as
// much is spared while there is credit. So clients that announce frames and stall hold little, and
// never the memory through which a running producer's frames pass.
type lane struct {
	credit    purpose // frames that were given all their memory before they arrived
	parts     purpose // the parts of the other frames that are arriving
	overdraft purpose // the right, for one of those, to go on when the parts have run out
	frames    purpose // frames on credit, and all that have arrived, until they are answered
}

var (
	produceLane = lane{forProduceCredit, forProduceParts, forProduceOverdraft, forProduce}
	otherLane   = lane{forOtherCredit, forOtherParts, forOtherOverdraft, forOtherFrames}
)

// frame is what follows a request's prefix, and what was taken for it from its lane's frames.
type frame struct {
	rest   []byte
	charge int
}

func (c *conn) readFrame(p prefix, l lane) (frame, error) {
	// A client must fill the read buffer before it gets any memory, so a small frame never holds
	// memory while we wait for its bytes.
	total := 4 + p.size
	if _, err := c.peek(min(total, readBufferBytes)); err != nil {
		return frame{}, err
	}
	frames, credit := &c.memory[l.frames], &c.memory[l.credit]
	charge := min(p.size, frames.budget.size)
	var whole []byte
	var err error
	switch {
	case total <= readBufferBytes:
		if c.pipeline.empty() {
			charge = 0
		}
		whole, err = c.readAtOnce(total, frames, charge)
	case int64(total) <= 2*c.delivered && credit.tryTake(total):
		whole, err = c.readAtOnce(total, frames, charge)
		credit.release(total)
	default:
		whole, err = c.readInParts(total, l, charge)
	}
	if err != nil {
		return frame{}, err
	}
	c.delivered += int64(total)
	return frame{whole[prefixSize:], charge}, nil
}

func (c *conn) readAtOnce(total int, frames *account, charge int) ([]byte, error) {
	if err := frames.take(c.reading, charge); err != nil {
		return nil, err
	}
	whole := make([]byte, total)
	in := c.inbound()
	return whole, c.readFull(&in, whole)
}

func (c *conn) readInParts(total int, l lane, charge int) ([]byte, error) {
	paid, overdraft := &c.memory[l.parts], &c.memory[l.overdraft]
	defer paid.settle()
	defer overdraft.settle()
	var parts [][]byte
	in, arrived, overdrawn := c.inbound(), 0, false
	// Joining a huge frame at its end would need its memory twice.
	for arrived < total && (!overdrawn || arrived < total/4) {
		size := min(max(arrived, readBufferBytes), maxPartBytes, total-arrived)
		if !overdrawn && !paid.tryTake(size) {
			var err error
			if overdrawn, err = takeOrOverdraw(c.reading, paid, size, overdraft); err != nil {
				return nil, err
			}
			in.excuse()
		}
		part := make([]byte, size)
		if err := c.readFull(&in, part); err != nil {
			return nil, err
		}
		parts, arrived = append(parts, part), arrived+size
	}
	if !overdrawn {
		if err := c.memory[l.frames].take(c.reading, charge); err != nil {
			return nil, err
		}
		return bytes.Join(parts, nil), nil
	}

	whole := make([]byte, 0, total)
	for _, part := range parts {
		whole = append(whole, part...)
	}
	paid.settle()
	if err := c.readFull(&in, whole[arrived:total]); err != nil {
		return nil, err
	}
	return whole[:total], c.memory[l.frames].take(c.reading, charge)
}

// takeOrOverdraw waits for n bytes or for the overdraft, whichever comes first. Frames that each
// hold some parts and need more would otherwise wait for each other for ever.
func takeOrOverdraw(ctx context.Context, a *account, n int, overdraft *account) (overdrawn bool, err error) {
	either, stop := context.WithCancel(ctx)
	granted := make(chan bool)
	go func() {
		err := overdraft.take(either, 1)
		stop()
		granted <- err == nil
	}()
	_ = a.take(either, n) // it fails only if the other succeeds, or ctx ends
	stop()
	return <-granted, ctx.Err()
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
