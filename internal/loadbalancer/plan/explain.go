package plan

import (
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/request"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

var explanations = map[placement.Reason]string{
	placement.InstanceDown:  "its instance is not running",
	placement.NotReady:      "it is not Ready",
	placement.Silent:        "its kubelet has stopped renewing its Lease",
	placement.WrongMachine:  "it is not the machine that its providerID names",
	placement.Excluded:      "it is labelled node.kubernetes.io/exclude-from-external-load-balancers",
	placement.Uninitialized: "it is not initialized yet",
	placement.Selector:      "it does not match " + request.AnnotationNodeSelector,
	placement.NoEndpoint:    "it has no ready endpoint, which externalTrafficPolicy: Local needs",
	placement.NoFamily:      "its primary NIC lacks one of the Service's IP families",
	placement.Full:          "its instance has no room for another address",
	placement.PortConflict:  "another Service has the port",
	placement.Draining:      "it is being drained",
	placement.Drift:         "the address was not where the status said",
	placement.Unavailable:   "its instance cannot take an address now",
}

// Explain says what a placement.Reason means of a Node, in words that can follow "because".
func Explain(reason placement.Reason) string { return explanations[reason] }

// warnOfPlacement warns a group that has no good holder.
func (c *cluster) warnOfPlacement(g *placedGroup) {
	d := g.decision
	var why []string
	for _, reason := range d.RuledOut {
		why = append(why, Explain(reason))
	}
	others := "there is no other Node on Oxide"
	if len(why) > 0 {
		others = "each other Node is ruled out because " + strings.Join(why, ", or ")
	}
	switch {
	case d.Reason == placement.PortReserved:
		c.warn(reasons.PortReserved.Warningf("Port %s is one that nodes use themselves, and a floating IP would take it over", d.ConflictPort), g.members...)
	case d.ConflictsWith != "" && d.Node == "" && (d.NoBetterNode || len(d.WithdrawFrom) > 0):
		c.warn(reasons.PortConflict.Warningf("No Node has port %s free (%s has it on one), and a Node's floating IPs share their ports",
			d.ConflictPort, d.ConflictsWith), g.members...)
	case !d.NoBetterNode:
	case d.Node == "":
		c.warn(reasons.NoEligibleNode.Warningf("No Node can hold the address; it is placed as soon as one can: %s", strings.Replace(others, " other", "", 1)), g.members...)
	case d.Reason != placement.PortConflict:
		c.warn(reasons.HolderUnfit.Warningf("The address stays on Node %s although %s: %s", d.Node, Explain(d.Reason), others), g.members...)
	}
}
