// Package route keeps a route to each Node's pods in a custom VPC router.
// Each pass reads a Snapshot, has Decide make a Plan, and carries that out.
//
// It replaces upstream's route controller, which marks a Node NetworkUnavailable for any failed call, even in an outage of Oxide.
package route

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/oxideccm/oxide-ccm/internal/node/base"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/report/metrics"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/report/watchdog"
)

const (
	// passesPerRead is how many idle passes one reading of the router serves.
	passesPerRead = 6
	// nodesToWarn is how many Nodes are told of a fault of the whole cluster.
	nodesToWarn = 10
)

var (
	loop = watchdog.NewOxideLoop("routes")

	passes     = metrics.CounterBy("route_controller_route_sync_total", "Passes over the pod routes.", "outcome", "changed", "noop", "error")
	routesOff  = metrics.Gauge("oxide_routes_off", "1 while routes.router is set and a failed check keeps pod routes off.")
	unroutable = metrics.Gauge("oxide_routes_unroutable_nodes",
		"Nodes whose pods have no route: their instances are unfit, or Oxide did not create it.")
)

// Controller is the route controller. Set each exported field before Run.
type Controller struct {
	base.Dependencies
	// ClusterCIDR and Period are --cluster-cidr and --route-reconciliation-period.
	ClusterCIDR string
	Period      time.Duration

	network Network
	// readAt is when network was read. It is zero after a write or a failed read.
	readAt time.Time
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) { passes.WithLabelValues(c.pass(ctx)).Inc() }, c.Period)
}

func (c *Controller) pass(ctx context.Context) (outcome string) {
	defer loop.Begin()()
	members := c.readMembers(ctx)
	plan, err := c.plan(ctx, members)
	outcome = "noop"
	if warning, isOff := errors.AsType[reasons.Warning](err); isOff {
		plan, err = Plan{Off: &warning}, nil
		for _, m := range members {
			plan.Nodes = append(plan.Nodes, NodePlan{Member: m})
		}
	}
	if plan.writes() {
		c.carryOut(ctx, plan)
		outcome, c.readAt = "changed", time.Time{}
	}
	switch {
	case ctx.Err() != nil:
		// Calls that a shutdown cut short are no fault to report.
	case err != nil:
		c.reportOutage(members, err)
		return "error"
	default:
		c.report(plan)
	}
	return outcome
}

func (c *Controller) readMembers(ctx context.Context) (members []Member) {
	nodes := c.AllNodes()
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		if m := (Member{Node: node, Ignored: c.Config.Nodes.Ignores(node.Labels)}); !m.Ignored || hasCondition(node, unrouted) {
			members = append(members, m)
		}
	}
	for i, err := range tryEach(ctx, members, c.readMember) {
		members[i].Err = err
	}
	return members
}

func (c *Controller) readMember(ctx context.Context, m *Member) (err error) {
	if c.Matcher.Cached(m.Node).Instance == nil {
		// Only a reading that is newer than the Node can show that it has no instance.
		if err := c.Inventory.Refresh(ctx, identity.CreatedBy(m.Node, time.Now()), identity.Keys(m.Node)...); err != nil {
			return err
		}
	}
	match := c.Matcher.Cached(m.Node)
	m.Mismatched = match.Mismatched
	if match.Own() != nil {
		m.Instance, err = c.Inventory.WithNICs(ctx, match.Instance.Id)
	}
	return err
}

// plan returns a reasons.Warning as its error if routes are off for a cause that is no single Node's.
func (c *Controller) plan(ctx context.Context, members []Member) (Plan, error) {
	ranges, err := ParseClusterCIDR(c.ClusterCIDR)
	if err != nil {
		return Plan{}, off(reasons.RoutesOffForClusterCIDR, "%v", err)
	}
	if err := c.Inventory.List(ctx, time.Time{}); err != nil {
		return Plan{}, err
	}
	if verdict := c.Matcher.CheckProject(); verdict.Doubtful() {
		return Plan{}, off(reasons.RoutesOffForProject, "%s", verdict)
	}
	decide := func() Plan {
		return Decide(Snapshot{c.Config.ClusterID, ranges, c.network, members, c.Matcher.IsStranger})
	}
	if time.Since(c.readAt) < passesPerRead*c.Period {
		// An old reading may say that there is nothing to do, but never leads to a write.
		if plan := decide(); !plan.writes() {
			return plan, nil
		}
	}
	c.readAt = time.Time{}
	network, err := ReadNetwork(ctx, c.API, c.Config.Routes.Router, members, c.network.Router)
	if err != nil {
		return Plan{}, err
	}
	if network.SubnetsErr != nil {
		klog.ErrorS(network.SubnetsErr, "Cannot tell whether the Nodes' subnets use the router")
	}
	c.network, c.readAt = network, time.Now()
	return decide(), nil
}

func (c *Controller) report(plan Plan) {
	var count float64
	for i, node := range plan.Nodes {
		for _, warning := range []*reasons.Warning{plan.Off, plan.ToStrangers} {
			if warning != nil && i < nodesToWarn {
				node.Warnings = append(node.Warnings, *warning)
			}
		}
		c.Events.SetWarnings(node.Node, node.Warnings...)
		if node.Unroutable {
			count++
		}
	}
	unroutable.Set(count)
	if plan.Off != nil {
		klog.ErrorS(plan.Off, "Changing no route")
		routesOff.Set(1)
	} else {
		routesOff.Set(0)
	}
}

// reportOutage warns the Nodes that wait for a route. What was said of the others still stands.
func (c *Controller) reportOutage(members []Member, err error) {
	klog.ErrorS(err, "Cannot read the pod routes; will retry")
	for _, m := range members {
		if len(m.Node.Spec.PodCIDRs) > 0 && !hasCondition(m.Node, routed) {
			c.Events.SetWarnings(m.Node, notCreated(err))
		}
	}
}
