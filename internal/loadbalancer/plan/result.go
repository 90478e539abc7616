package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/firewall"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// Result is what one pass decided.
type Result struct {
	// Blocked, unless nil, is why nothing may be done to any address.
	Blocked error
	// Actions are to be started now, each as the job that it names. None of those jobs is running.
	Actions []Action
	// KeepJobs are the jobs that are still wanted. The error and back-off of any other can be forgotten.
	KeepJobs sets.Set[JobKey]
	// Memory is for the next pass.
	Memory Memory

	// Services has every Service of ours, those being deleted included.
	Services []ServiceResult
	// NodeWarnings has the Nodes with something to warn of.
	NodeWarnings map[*corev1.Node]reasons.Warning
	// StuckAddresses counts the jobs in which Oxide refuses to detach an address.
	StuckAddresses int
	// Exposures tell the firewall where each Service gets traffic. They mean nothing if Blocked is set.
	Exposures []firewall.Exposure

	// WakeAt, unless zero, is when to plan again even if nothing has changed.
	WakeAt time.Time
	// watched has the Node names and instance IDs for WakesFor. It is nil if every one matters.
	watched sets.Set[string]
}

// WakesFor reports whether a change to a Node, given by name or by instance ID, could alter the plan.
func (r Result) WakesFor(nameOrID string) bool {
	return r.watched == nil || r.watched.Has(nameOrID)
}

// State is how well a Service is served. The States are metric label values.
type State string

const (
	// Served is on a good holder.
	Served State = "served"
	// Degraded has an address, on a holder that it should leave or that we cannot vouch for.
	Degraded State = "degraded"
	// Pending has no address, or no holder.
	Pending State = "pending"
	// Deleting waits for its addresses to be released.
	Deleting State = "deleting"
	// Unknown is any Service's state in the first seconds, until Oxide has been read.
	Unknown State = "unknown"
)

// ServiceResult is the state of one Service.
type ServiceResult struct {
	Service *corev1.Service
	State   State
	// HolderFault is why it should leave its holder, if it should.
	HolderFault placement.Reason
	Warnings    []reasons.Warning
}

func (c *cluster) stateOf(g *placedGroup) State {
	hasHolder := slices.ContainsFunc(g.allAddresses(), func(a *addresses.Address) bool { return c.holderOf(a) != nil })
	switch {
	case len(g.contested) > 0 && len(g.current) == 0:
		return Degraded
	case !hasHolder || g.decision.Node == "":
		return Pending
	case g.decision.Reason != "":
		return Degraded
	}
	return Served
}

func (c *cluster) serviceResult(s *service, state State, holderFault placement.Reason) ServiceResult {
	return ServiceResult{Service: s.Service, State: state, HolderFault: holderFault, Warnings: c.warnings[s]}
}

// holders returns the Nodes that get the group's traffic, or are about to.
func (c *cluster) holders(g *placedGroup) (holders []*Node) {
	add := func(n *Node) {
		if n != nil && n.Instance != nil && !slices.Contains(holders, n) && !g.withdrawnFrom(n) {
			holders = append(holders, n)
		}
	}
	if len(g.current) > 0 {
		for _, a := range g.allAddresses() {
			add(c.holderOf(a))
		}
	} else {
		// An address that is not the group's own, such as one that lost its mark, still brings
		// traffic. For a floating IP, kube-proxy serves that only on a Node that the status lists.
		published := g.members[0].published
		for _, a := range published.addresses {
			if n := c.holderOf(a); n != nil && (a.Kind == oxideapi.ExternalSubnet || published.lists(n)) {
				add(n)
			}
		}
	}
	add(c.nodes.byName[g.decision.Node])
	return holders
}

func (c *cluster) exposures(groups []*placedGroup) []firewall.Exposure {
	exposures := make([]firewall.Exposure, 0, len(c.live))
	for _, g := range groups {
		var holders []firewall.Holder
		for _, n := range c.holders(g) {
			holders = append(holders, firewall.Holder{InstanceName: string(n.Instance.Name), VPCID: n.Instance.PrimaryNIC().VPCID})
		}
		for _, member := range g.members {
			exposures = append(exposures, firewall.Exposure{Service: member.withServedFamilies(), Holders: holders})
		}
	}
	return exposures
}

// withServedFamilies returns the Service with only the IP families for which it has, or asks for, an address.
func (s *service) withServedFamilies() *corev1.Service {
	if len(s.request.Families) >= len(s.Spec.IPFamilies) {
		return s.Service
	}
	narrowed := *s.Service
	narrowed.Spec.IPFamilies = slices.DeleteFunc(slices.Clone(s.Spec.IPFamilies), func(ipFamily corev1.IPFamily) bool {
		family := request.Family(ipFamily)
		return !slices.Contains(s.request.Families, family) && !hasFamily(s.published.addresses, family)
	})
	return &narrowed
}

// nodesToWatch returns the names and instance IDs of the Nodes that matter, or nil if all do. While
// every group is on a good holder only the holders matter, so Nodes that come and go cause no pass.
func (c *cluster) nodesToWatch(groups []*placedGroup) sets.Set[string] {
	watched := sets.New[string]()
	watch := func(n *Node) { watched.Insert(n.Name, instances.ID(n.Node)) }
	for _, g := range groups {
		if g.decision.NoBetterNode || g.decision.Reason != "" {
			return nil
		}
		for _, n := range c.holders(g) {
			watch(n)
		}
	}
	for _, n := range c.nodes.all {
		if n.Annotations[RestartAnnotation] != "" {
			watch(n)
		}
	}
	return watched
}
