package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

var noServices = skip("NoServices", "The cluster has no LoadBalancer Service for this controller")

// snapshot reads the project's addresses, and puts all that doctor has read into the planner's terms.
func (s *session) snapshot(ctx context.Context) (plan.Snapshot, error) {
	c := s.cluster()
	snapshot := plan.Snapshot{
		Settings: s.cfg.LoadBalancer, ClusterID: s.cfg.ClusterID, Services: c.services,
		EndpointSlices: map[types.NamespacedName][]*discoveryv1.EndpointSlice{},
	}
	var matches []instances.Match
	for _, node := range c.nodes {
		if instances.ID(node) != "" {
			match := s.matcher.Cached(node)
			matches = append(matches, match)
			snapshot.Nodes = append(snapshot.Nodes, plan.Node{Node: node, Instance: match.Instance, Disowned: match.Disowned()})
		}
	}
	snapshot.NodesInDoubt = instances.InDoubt(matches)
	for _, slice := range c.slices {
		service := request.ServiceOf(slice)
		snapshot.EndpointSlices[service] = append(snapshot.EndpointSlices[service], slice)
	}
	cache := addresses.NewCache(s.api, s.cfg.ClusterID)
	err := cache.Refresh(ctx, s.inv.Project().ID, time.Now())
	snapshot.Addresses = cache.Snapshot()
	snapshot.Addresses.Pools = s.pools
	return snapshot, err
}

func (s *session) checkServices(ctx context.Context) (findings []Finding) {
	snapshot, err := s.snapshot(ctx)
	if err != nil {
		return []Finding{unreadable("the project's floating IPs and external subnets", err)}
	}
	s.held = map[string][]string{}
	for _, a := range snapshot.Addresses.All() {
		s.held[a.InstanceID] = append(s.held[a.InstanceID], a.IP.String())
	}
	s.forecasts, s.unclaimed = plan.Preview(snapshot)
	if len(s.forecasts) == 0 {
		return []Finding{noServices}
	}
	slices.SortFunc(s.forecasts, func(a, b plan.Forecast) int { return strings.Compare(nameOf(a.Service), nameOf(b.Service)) })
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

func fails(f plan.Forecast) bool {
	for _, warning := range f.Warnings {
		if warning.Reason.Severity == reasons.Fail {
			return true
		}
	}
	return false
}

func (s *session) serviceState(f plan.Forecast) Finding {
	asked, _ := request.Parse(f.Service)
	for _, name := range asked.Pools {
		if _, found := s.pools[addresses.PoolKey{Kind: asked.Kind, NameOrID: name}]; !found {
			return skip("Blocked", "Needs %s %s", poolNoun[asked.Kind], name)
		}
	}
	for _, wanted := range f.Allocations {
		if wanted.Pool == "" && !wanted.IP.IsValid() && s.lacksDefaultPool(asked.Kind, wanted.Version) {
			return fail("NoDefaultPool", "It names no pool, and the silo has no default IP%s %s", wanted.Version, poolNoun[asked.Kind]).withRemedy(linkDefaultPool)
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
	return ok("Served", "%s %s is on Node %s", asked.Kind, ips(f.Addresses), f.Decision.Node)
}

func detached(f plan.Forecast) bool {
	return slices.ContainsFunc(f.Addresses, func(a oxideapi.Address) bool { return a.InstanceID == "" })
}

func ips(list []oxideapi.Address) string {
	texts := make([]string, len(list))
	for i, a := range list {
		texts[i] = a.IP.String()
	}
	return strings.Join(texts, " and ")
}
