package route

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// The values of NetworkUnavailable. The first two reasons are those of upstream's route controller.
var (
	routed = corev1.NodeCondition{
		Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse, Reason: kube.RouteCreated, Message: "Each pod range has a route",
	}
	unrouted = corev1.NodeCondition{
		Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue, Reason: "NoRouteCreated", Message: "The Node's Warning says why",
	}
	ignored = corev1.NodeCondition{
		Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse, Reason: "NodeIgnored", Message: "nodes.ignoreSelector selects it",
	}
)

// Snapshot is all that Decide goes by.
type Snapshot struct {
	ClusterID string
	// ClusterCIDRs is the pod range of each family.
	ClusterCIDRs []netip.Prefix
	Network
	Members []Member
	// IsStranger reports that the named instance runs, is none of our Nodes, and was not a Node that we saw deleted.
	IsStranger func(instance string) bool
}

// Plan is what to do and say in one pass.
type Plan struct {
	Nodes []NodePlan
	// Unused are our routes for ranges that no Node has. Delete one only after a new reading shows that its target is no stranger.
	Unused []oxideapi.Route
	// Off, unless nil, says why none of this is to be done.
	Off *reasons.Warning
	// ToStrangers, unless nil, says that some routes may be another cluster's.
	ToStrangers *reasons.Warning
}

// NodePlan is one Node's part of a Plan.
type NodePlan struct {
	Member
	// Delete are our routes that send the Node's ranges elsewhere. They are deleted first.
	Delete, Create []oxideapi.Route
	// Condition, unless nil, is to be set once those writes have succeeded.
	Condition  *corev1.NodeCondition
	Unroutable bool
	Warnings   []reasons.Warning
}

// Decide plans a pass. It makes no call and reads no clock.
//
// Turning routes on must not stop scheduling on a running Node, so until we have a route, any Node that cannot be routed keeps them off.
func Decide(s Snapshot) (plan Plan) {
	t := newTable(s)
	var blockers []NodePlan
	for _, m := range s.Members {
		node := planNode(s, t, m)
		plan.Nodes = append(plan.Nodes, node)
		// A Node that is marked already, or that cannot even be initialized, has no scheduling to lose.
		if node.Unroutable && !t.routesOn && !hasCondition(m.Node, unrouted) && (m.Instance != nil || !kube.Uninitialized(m.Node)) {
			blockers = append(blockers, node)
		}
	}
	if len(blockers) > 0 {
		plan.Off = new(off(reasons.RoutesOffForNodes, "turning them on would stop scheduling on %d Node(s), such as %s. %s",
			len(blockers), blockers[0].Node.Name, blockers[0].Warnings[0].Detail))
	}
	if len(t.toStrangers) > 0 {
		plan.ToStrangers = new(reasons.RouteToUnknownInstance.Warningf(
			"Another cluster may have our clusterID: %d route(s) with our mark lead to a running instance that is none of our Nodes, "+
				"such as %s to %s", len(t.toStrangers), t.toStrangers[0].Name, t.toStrangers[0].Instance))
	}
	plan.Unused = t.unused
	return plan
}

func planNode(s Snapshot, t table, m Member) NodePlan {
	node := NodePlan{Member: m}
	blocks := podCIDRs(m.Node)
	missing := slices.DeleteFunc(slices.Clone(blocks), func(block netip.Prefix) bool { return t.routeFor(m, block) != "" })
	var condition *corev1.NodeCondition
	switch fault := check(s, t, m); {
	case m.Ignored:
		node.Condition = &ignored
		return node
	case m.Err != nil:
		// Oxide's fault says nothing about the Node, which keeps its routes and its condition.
		if len(missing) > 0 || !t.routesOn {
			node.Unroutable, node.Warnings = true, []reasons.Warning{notCreated(m.Err)}
		}
		return node
	case m.Instance == nil && !m.Mismatched && identity.MatchedBefore(m.Node):
		// Its instance has gone. The Node is about to be deleted, or has a Warning that says why not.
		return node
	case fault != nil:
		node.Unroutable, node.Warnings = true, []reasons.Warning{*fault}
		if len(missing) > 0 {
			condition = &unrouted
		}
	case len(blocks) > 0:
		condition = &routed
		for _, block := range missing {
			node.Create = append(node.Create, t.newRoute(m, block))
		}
	}
	if condition != nil && !hasCondition(m.Node, *condition) {
		node.Condition = condition
	}
	for _, block := range blocks {
		node.Delete = append(node.Delete, t.misdirected[block]...)
	}
	node.Warnings = append(node.Warnings, checkSubnet(s.Network, m)...)
	return node
}

// writes reports that the Plan changes a route or a Node.
func (p Plan) writes() bool {
	nodeWrites := func(n NodePlan) bool { return len(n.Delete)+len(n.Create) > 0 || n.Condition != nil }
	return p.Off == nil && (len(p.Unused) > 0 || slices.ContainsFunc(p.Nodes, nodeWrites))
}

func hasCondition(node *corev1.Node, want corev1.NodeCondition) bool {
	condition := kube.Condition(node, want.Type)
	return condition.Status == want.Status && condition.Reason == want.Reason
}

func off(reason *reasons.Reason, format string, args ...any) reasons.Warning {
	return reason.Warningf("Pod routes are off: "+format, args...)
}

func notCreated(err error) reasons.Warning {
	reason := reasons.RouteNotCreated
	if oxideapi.LacksRole(err) {
		reason = reasons.RouteWithoutRole
	}
	return reason.Warningf("The Node has no route yet: %v", err)
}
