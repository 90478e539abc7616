package plan

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/firewall"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// State is how well a Service is served. The States are metric label values.
type State string

const (
	// Served is on a working holder, as it asked.
	Served State = "served"
	// Degraded can be reached, but not as it asked. It is also the state of a published address while we cannot see it.
	Degraded State = "degraded"
	// Down has a published address that traffic cannot reach.
	Down State = "down"
	// Pending has no published address.
	Pending State = "pending"
	// Deleting waits for its addresses to be released.
	Deleting State = "deleting"
	// Unknown is any Service's state in the first seconds, until Oxide has been read.
	Unknown State = "unknown"
)

// provisioningDelay is conditionDelay for a new Service with nothing wrong, which may queue for seconds in a burst.
const provisioningDelay = 3 * time.Second

// conditionDelay is how long a state other than Served must last before the condition shows it.
// So a new Service costs no write of its own for the condition, and a quick failover one.
const conditionDelay = time.Second

// ServiceResult is the state of one Service. Its events, its condition, the metrics, doctor and status all show this.
type ServiceResult struct {
	Service *corev1.Service
	State   State
	// Cause says why it is in that State. It is one of the Warnings, if any of those explains it.
	Cause    reasons.Warning
	Warnings []reasons.Warning
	// NoStandby are those of its addresses that no other Node could take if their holder died. That does not change its State.
	NoStandby []netip.Addr

	// unseen means that we cannot tell where its address is.
	unseen bool
}

// Condition returns the Service's OxideServing condition.
func (r ServiceResult) Condition() metav1.Condition {
	status := metav1.ConditionFalse
	switch {
	case r.unseen:
		status = metav1.ConditionUnknown
	case r.State == Served || r.State == Degraded:
		status = metav1.ConditionTrue
	}
	return kube.NewServiceCondition(kube.ServingCondition, status, r.Cause.Reason.Name, r.Cause.Message())
}

// StateIn returns the State that a Service's condition records, or Unknown if it has none.
func StateIn(service *corev1.Service) State {
	switch condition := kube.ServiceCondition(service, kube.ServingCondition); {
	case condition.Status == "":
		return Unknown
	case condition.Reason == reasons.Served.Name:
		return Served
	case condition.Status != metav1.ConditionFalse:
		return Degraded
	case len(service.Status.LoadBalancer.Ingress) > 0:
		return Down
	}
	return Pending
}

// judge returns a member's state. That Oxide cannot be read never makes a Service that is down look any better.
func (c *cluster) judge(g *matchedGroup, s *service, found []reasons.Warning) ServiceResult {
	result, err := ServiceResult{Service: s.Service, State: Unknown}, g.unread
	if g.mode != modeHeld {
		result, err = c.judgeByReadings(g, s, found), c.whyStale(s)
	}
	if err == nil || c.starting() {
		return result
	}
	warning := cannotRead(err)
	result.Warnings = append(slices.Clip(result.Warnings), warning)
	switch {
	case result.State == Down || result.State == Pending:
	case s.hasPublishedAddress():
		result.State, result.Cause, result.unseen = Degraded, warning, true
	default:
		result.State, result.Cause = Pending, warning
	}
	return result
}

// judgeByReadings works out a member's state from where its traffic goes now, not from where the plan would send it.
func (c *cluster) judgeByReadings(g *matchedGroup, s *service, found []reasons.Warning) ServiceResult {
	var ips, holders []string
	working := map[oxideapi.Family]int{}
	for _, a := range s.published.addresses {
		if c.reaches(a, s) {
			ips, holders = append(ips, a.IP.String()), append(holders, c.holderOf(a).Name)
			working[a.Family()]++
		}
	}
	lacksAddress := len(ips) < len(s.published.addresses)+len(s.published.lostIPs) || g.anySlot(func(sl *slot) bool {
		return sl.wanted && !sl.optional && sl.serves(s) && working[sl.Family] <= sl.Index
	})
	// externalIPs may be meant for a router of the user's own, so that Warning is only advice.
	faults := slices.DeleteFunc(slices.Clone(found), func(w reasons.Warning) bool { return w.Reason == reasons.ExternalIPsIgnored })

	result := ServiceResult{Service: s.Service, State: Degraded, Warnings: found}
	for _, sl := range g.slots {
		if s.published.has(sl.current) && sl.decision.Node != "" && !sl.decision.Standby {
			result.NoStandby = append(result.NoStandby, sl.current.IP)
		}
	}
	switch {
	case !s.hasPublishedAddress():
		result.State = Pending
	case len(ips) == 0:
		result.State = Down
	case len(faults) == 0 && !lacksAddress && !g.anySlot((*slot).leavesHolder):
		result.State = Served
	}
	switch {
	case result.State == Served:
		result.Cause = servedBy(holders, ips)
	case len(faults) > 0 && result.State == Down:
		// The later reasons are nearer to the traffic.
		result.Cause = faults[len(faults)-1]
	case len(faults) > 0:
		result.Cause = faults[0]
	default:
		result.Cause = c.describeProgress(g, result.State)
	}
	return result
}

func servedBy(holders, ips []string) reasons.Warning {
	var nodes, parts []string
	held := map[string][]string{}
	for i, node := range holders {
		if held[node] == nil {
			nodes = append(nodes, node)
		}
		held[node] = append(held[node], ips[i])
	}
	for _, node := range nodes {
		parts = append(parts, "Node "+node+" holds "+strings.Join(held[node], " and "))
	}
	return reasons.Served.Messagef("%s", strings.Join(parts, ", "))
}

// reaches reports that traffic to an address in the Service's status gets to one of its pods.
func (c *cluster) reaches(a *address.Address, s *service) bool {
	if _, inFlight := c.Calls.InFlight[a.ID]; inFlight || !c.canDeliver(a, s) {
		return false
	}
	// kube-proxy serves a floating IP only at the private addresses in the status.
	return a.Kind == oxideapi.ExternalSubnet || s.published.lists(c.holderOf(a), a.Family())
}

// describeProgress is the Cause of a state that is about to end by itself.
func (c *cluster) describeProgress(g *matchedGroup, state State) reasons.Warning {
	for _, sl := range g.slots {
		switch d := sl.decision; {
		case d.AwaitsRoom:
			return reasons.Moving.Warningf("The address waits for other Services to leave the Node that it needs")
		case state != Pending && d.Reason == "" && d.Node != "" && c.detaches(sl):
			// Placement gives no reason for a move that is running.
			return reasons.Moving.Warningf("%s is moving to Node %s", sl.current.IP, d.Node)
		case state == Pending || !sl.leavesHolder():
		case c.awaitsFirewall(sl):
			return reasons.Moving.Warningf("%s moves to Node %s once the VPC firewall admits its traffic there", sl.current.IP, d.Node)
		case d.Reason != placement.Drift && d.Node != "":
			return reasons.Moving.Warningf("%s is moving to Node %s; its holder is ruled out because %s", sl.current.IP, d.Node, d.Reason.Explain())
		}
	}
	switch {
	case state == Pending:
		return reasons.Provisioning.Warningf("The Service has no working address yet")
	case state == Degraded && g.anySlot(func(sl *slot) bool { return sl.wanted && !sl.optional && !g.publishes(sl.current) }):
		return reasons.Provisioning.Warningf("The Service does not have all its addresses yet")
	}
	return reasons.Moving.Warningf("The address is not where the status says, and is being put right")
}

// scheduleCondition writes both of a Service's conditions. The firewall's waits only for a first address, whose write it would fail.
func (s *scheduler) scheduleCondition(r ServiceResult) {
	var due []metav1.Condition
	waits := false
	if r.State != Unknown && !kube.HasServiceCondition(r.Service, r.Condition()) {
		since, delay := cmp.Or(s.lastMemory.conditionStaleSince[r.Service.UID], s.now), conditionDelay
		s.memory.conditionStaleSince[r.Service.UID] = since
		if r.Cause.Reason == reasons.Provisioning && StateIn(r.Service) == Unknown {
			delay = provisioningDelay
		}
		waits = r.State != Served && !r.unseen && s.now.Before(since.Add(delay))
		if waits {
			s.wakeBy(since.Add(delay))
		} else {
			due = append(due, r.Condition())
		}
	}
	verdict, known := s.FirewallConditions[types.NamespacedName{Namespace: r.Service.Namespace, Name: r.Service.Name}]
	if !known && r.unseen && kube.ServiceCondition(r.Service, kube.FirewallCondition).Status != "" {
		// The verdict on the Service is an earlier leader's.
		unchecked := firewall.Unchecked(errors.New("the Service's holder is not known"))
		verdict = kube.NewServiceCondition(kube.FirewallCondition, metav1.ConditionUnknown, unchecked.Reason.Name, unchecked.Message())
		known = true
	}
	if known && !kube.HasServiceCondition(r.Service, verdict) && (!waits || r.State != Pending) {
		due = append(due, verdict)
	}
	if len(due) > 0 {
		// A failure is logged and retried. As a Warning it would change the very condition that cannot be written.
		_ = s.want(setConditions(r.Service, due))
	}
}
