package clientcmd

import (
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/backup"
	"highwater/internal/units"
)

// progressLine shows a backup or a restore on stderr: on a terminal as one line for each phase,
// which it redraws, and in a log as a new line now and then.
type progressLine struct {
	out      io.Writer
	notify   func(string)
	terminal bool

	latest       backup.Progress
	began, shown time.Time
	open         bool // the cursor is at the end of the line
}

func newProgressLine(c *cli.Context) *progressLine {
	return &progressLine{out: c.App.ErrWriter, notify: notifier(c), terminal: isTerminal(c.App.ErrWriter)}
}

// Notice implements backup.Observer.
func (l *progressLine) Notice(message string) {
	l.erase()
	l.notify(message)
}

// Progress implements backup.Observer.
func (l *progressLine) Progress(p backup.Progress) {
	if p.Phase != l.latest.Phase {
		l.end()
		l.began, l.shown = time.Now(), time.Now()
	}
	l.latest = p
	// A long run is to leave a short log.
	interval := min(max(time.Since(l.began)/10, time.Second), time.Minute)
	if l.terminal {
		interval = 100 * time.Millisecond
	}
	if time.Since(l.shown) >= interval {
		l.draw(l.terminal)
	}
}

// end leaves the last figures of the current phase standing.
func (l *progressLine) end() {
	if l.latest.Total > 0 {
		l.draw(false)
	}
	l.erase()
	l.latest = backup.Progress{}
}

func (l *progressLine) draw(leaveOpen bool) {
	l.erase()
	p, percent := l.latest, 0
	if p.Total > 0 {
		percent = int(100 * min(float64(p.Done)/float64(p.Total), 1))
	}
	rate := int64(float64(p.Bytes) / max(time.Since(l.began), time.Millisecond).Seconds())
	fmt.Fprintf(l.out, "%s: %d%%, %s at %s/s", p.Phase, percent, units.FormatSize(p.Bytes), units.FormatSize(rate))
	if l.shown, l.open = time.Now(), leaveOpen; !leaveOpen {
		fmt.Fprintln(l.out)
	}
}

func (l *progressLine) erase() {
	if l.open {
		fmt.Fprint(l.out, "\r\x1b[K")
		l.open = false
	}
}
