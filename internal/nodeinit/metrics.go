package nodeinit

import (
	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/metrics"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// reasonLookupFailed is kept off the condition, so that an outage costs no write per Node.
var reasonLookupFailed = reasons.InstanceLookupFailed.Name

var (
	nodesWaiting = metrics.GaugeVec("oxide_nodes_waiting",
		"Nodes that still have the uninitialized taint, by the reason of their OxideInitialized condition, or InstanceLookupFailed.", "reason")
	nodesOverdue = metrics.Gauge("oxide_nodes_past_deadline", "Nodes that have waited longer than nodeInit.deadline.")
	initDuration = metrics.Histogram("oxide_node_init_duration_seconds", "Time from a Node's creation to its release.",
		[]float64{1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800})
	deadlines = metrics.CounterBy("oxide_node_init_deadlines_total", "Nodes that reached nodeInit.deadline.", "action", config.Hold, config.Release)
)

func init() {
	for _, reason := range []string{reasonLookupFailed, reasonNoInstance, reasonNodeIP, reasonTaints, reasonConditions, reasonHook} {
		nodesWaiting.WithLabelValues(reason)
	}
}

// gaugeShare is one Node's share of the gauges.
type gaugeShare struct {
	reason  string
	overdue bool
}

func (g *gaugeShare) set(next gaugeShare) {
	if *g != next {
		g.add(-1)
		*g = next
		g.add(1)
	}
}

func (g *gaugeShare) add(n float64) {
	if g.reason != "" {
		nodesWaiting.WithLabelValues(g.reason).Add(n)
	}
	if g.overdue {
		nodesOverdue.Add(n)
	}
}
