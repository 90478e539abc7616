package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/probe"
)

// Kubelets reach Kubernetes through the control plane's address. When that fails or moves they fall silent, and
// in time turn NotReady, while their Nodes go on serving. That must move no Service's address.

const (
	// reconnectTime is how long a kubelet may take to give up a connection that the move has cut, and to renew its Lease.
	reconnectTime = time.Minute
	// renewedBefore is how long before we notice an outage a kubelet may last have renewed its Lease: its period, and two probes.
	renewedBefore = 13 * time.Second
)

// outage is a time during which kubelets may not reach Kubernetes. The zero value is none.
type outage struct {
	since time.Time
	// until is the zero time if there has only been a failed probe, after which the outage ends with the doubt.
	until time.Time
}

// outageAt returns the outage that is under way, if any.
func (cp controlPlane) outageAt(now time.Time, last controlPlaneMemory) outage {
	// If no API server passes although we lead, it is our probes that are at fault, and they are no reason to distrust Leases.
	probesWork := slices.ContainsFunc(cp.nodes, func(n *Node) bool { return n.APIServer.Any(probe.Passed) })
	down := cp.needsMove != "" && cp.needsMove != placement.Draining && probesWork
	moved := last.holderID != "" && last.holderID != cp.memory.holderID
	inDoubt := cp.holder != nil && cp.holder.APIServer.Any(probe.Failed, probe.TimedOut) && probesWork
	since := cmp.Or(last.outage.since, now)
	switch {
	case down || moved:
		return outage{since, now.Add(reconnectTime)}
	case now.Before(last.outage.until):
		return last.outage
	case inDoubt:
		return outage{since: since}
	}
	return outage{}
}

// explainsSilenceOf reports that the Node's kubelet was heard until the outage, and that nothing else says that its machine has hung.
func (o outage) explainsSilenceOf(n *Node) bool {
	ready := kube.Condition(n.Node, corev1.NodeReady)
	switch {
	case o.since.IsZero() || n.APIServer.Only(probe.TimedOut):
		return false
	case ready.Status == corev1.ConditionUnknown:
		return ready.LastTransitionTime.After(o.since)
	default:
		return ready.Status == corev1.ConditionTrue && (n.LeaseRenewedAt.IsZero() || o.since.Sub(n.LeaseRenewedAt) < renewedBefore)
	}
}

func (c *cluster) excuseSilentKubelets() {
	for _, n := range c.nodes.all {
		if n.fault.Dead() && c.controlPlane.memory.outage.explainsSilenceOf(n) {
			n.cutOff = true
			n.fault = n.findFault()
		}
	}
}
