package doctor

import (
	"context"
	"slices"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

var noServices = skip("NoServices", "The cluster has no LoadBalancer Service for this controller")

func (s *session) checkServices(ctx context.Context) (findings []Finding) {
	c := s.cluster()
	snapshot := loadbalancer.Snapshot{Config: s.cfg, Inventory: s.inv, Nodes: c.nodes, Services: c.services, Slices: c.slices, Pools: s.pools}
	for _, kind := range oxideapi.Kinds {
		addresses, err := s.api.Addresses(kind).List(ctx, s.inv.Project().ID)
		if err != nil {
			return []Finding{unreadable("the project's "+string(kind)+"s", err)}
		}
		snapshot.Addresses = append(snapshot.Addresses, addresses...)
	}
	s.forecasts, s.unclaimed = loadbalancer.Preview(snapshot)
	if len(s.forecasts) == 0 {
		return []Finding{noServices}
	}
	slices.SortFunc(s.forecasts, func(a, b loadbalancer.Forecast) int { return strings.Compare(nameOf(a.Service), nameOf(b.Service)) })
	for _, f := range s.forecasts {
		name := nameOf(f.Service)
		for _, warning := range f.Warnings {
			findings = append(findings, fromWarning(name, warning))
		}
		if !fails(f) {
			findings = append(findings, s.serviceState(f).about(name))
		}
	}
	return findings
}

func fails(f loadbalancer.Forecast) bool {
	for _, warning := range f.Warnings {
		if advice[warning.Reason].status == Fail {
			return true
		}
	}
	return false
}

func (s *session) serviceState(f loadbalancer.Forecast) Finding {
	request, _ := loadbalancer.Parse(f.Service)
	for _, name := range request.Pools {
		if _, found := s.pools[request.Kind][name]; !found {
			return skip("Blocked", "Needs %s %s", poolNoun[request.Kind], name)
		}
	}
	for _, wanted := range f.Allocations {
		if wanted.Pool == "" && !wanted.IP.IsValid() && s.lacksDefaultPool(request.Kind, wanted.Version) {
			return fail("NoDefaultPool", "It names no pool, and the silo has no default IP%s %s", wanted.Version, poolNoun[request.Kind]).withRemedy(linkDefaultPool)
		}
	}
	const ifItLasts = "If the controller is running and this lasts, read the Service's events: they tell of an empty pool, a missing role or a stuck address."
	switch {
	case len(f.Addresses) == 0:
		return warn("Pending", "Its request is valid, and it has no address yet").withRemedy(ifItLasts)
	case len(f.Inherited) > 0:
		return ok("Valid", "Its request is valid; see the migration check")
	case len(f.Allocations) > 0:
		return warn("Pending", "It has %s, and awaits another address that it asks for", ips(f.Addresses)).withRemedy(ifItLasts)
	case f.Decision.Reason != "" && !f.Decision.NoBetterNode:
		return warn("Moving", "%s is due to move to Node %s (%s)", ips(f.Addresses), f.Decision.Node, f.Decision.Reason).withRemedy(ifItLasts)
	case detached(f):
		return warn("Pending", "%s is not attached yet", ips(f.Addresses)).withRemedy(ifItLasts)
	}
	return ok("Served", "%s %s is on Node %s", request.Kind, ips(f.Addresses), f.Decision.Node)
}

func detached(f loadbalancer.Forecast) bool {
	return slices.ContainsFunc(f.Addresses, func(a oxideapi.Address) bool { return a.InstanceID == "" })
}

func ips(addresses []oxideapi.Address) string {
	texts := make([]string, len(addresses))
	for i, a := range addresses {
		texts[i] = a.IP.String()
	}
	return strings.Join(texts, " and ")
}
