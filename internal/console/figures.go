package console

import (
	"math"

	"highwater/internal/admin"
	"highwater/internal/monitor"
	"highwater/internal/types"
)

// The API has types of its own, so that the monitor's can change while version 1 does not.

// source begins every answer that comes from the monitor.
type source struct {
	AnsweredBy types.NodeID   `json:"answered_by"`
	Time       int64          `json:"time"`
	Silent     []types.NodeID `json:"silent_nodes"`
}

func (n *Node) source(g monitor.Gathered) source {
	return source{n.ID, g.At.UnixMilli(), orEmpty(g.Silent)}
}

type rate struct {
	RecordsIn float64 `json:"records_in"`
	BytesIn   float64 `json:"bytes_in"`
	BytesOut  float64 `json:"bytes_out"`
}

func rateOf(r monitor.Rate) rate {
	return rate{rounded(r.RecordsIn), rounded(r.BytesIn), rounded(r.BytesOut)}
}

func rounded(f float64) float64 { return math.Round(f*1000) / 1000 }

type ratePoint struct {
	Time int64 `json:"time"`
	rate
}

func ratePointOf(p monitor.RatePoint) ratePoint { return ratePoint{p.At.UnixMilli(), rateOf(p.Rate)} }

type lag struct {
	Records int64   `json:"lag_records"`
	Seconds float64 `json:"lag_seconds"`
}

func lagOf(l monitor.Lag) lag { return lag{l.Records, rounded(l.Time.Seconds())} }

type marks struct {
	LogStart      *types.Offset `json:"log_start_offset"`
	LastStable    *types.Offset `json:"last_stable_offset"`
	HighWatermark *types.Offset `json:"high_watermark"`
	LogEnd        *types.Offset `json:"log_end_offset"`
}

func marksOf(m monitor.Marks) marks {
	return marks{known(m.LogStart), known(m.LastStable), known(m.HighWatermark), known(m.LogEnd)}
}

// known turns NoOffset and NoNode into null.
func known[N types.Offset | types.NodeID](n N) *N {
	if n < 0 {
		return nil
	}
	return &n
}

// alerts returns alerts in the form of `cluster health --format json`.
func (n *Node) alerts(alerts []admin.Alert) []admin.Alert {
	return each(alerts, func(a admin.Alert) admin.Alert {
		a.Places = orEmpty(a.Places)
		return a.Through(n.Flags)
	})
}
