package loadbalancer

import (
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
	"github.com/oxideccm/oxide-ccm/internal/metrics"
)

var (
	serviceCount = metrics.GaugeVec("oxide_loadbalancer_services",
		"LoadBalancer Services by state: served; degraded, with an address on a holder that it should leave; or pending, with no address or no holder.", "state")
	stuckAddresses = metrics.Gauge("oxide_loadbalancer_stuck_addresses", "Services' addresses that Oxide refuses to detach.")
)

func init() { countServices(nil) }

// report shows a Result as events and gauges, and to the firewall.
func (c *Controller) report(result plan.Result) {
	for _, s := range result.Services {
		c.Events.Standing(s.Service, s.Warnings...)
	}
	for node, warning := range result.NodeWarnings {
		c.Events.Standing(node, warning)
	}
	countServices(result.Services)
	if result.Blocked == nil {
		stuckAddresses.Set(float64(result.StuckAddresses))
		c.OnExposures(result.Exposures)
	}
}

func countServices(services []plan.ServiceResult) {
	counts := map[plan.State]int{}
	for _, s := range services {
		counts[s.State]++
	}
	for _, state := range []plan.State{plan.Served, plan.Degraded, plan.Pending} {
		serviceCount.WithLabelValues(string(state)).Set(float64(counts[state]))
	}
}
