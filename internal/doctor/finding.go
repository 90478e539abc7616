package doctor

import (
	"fmt"

	"github.com/oxideccm/oxide-ccm/internal/firewall"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/routes"
)

// Status is the outcome of a check for one subject.
type Status string

// The statuses. Only Fail affects the exit code.
const (
	OK   Status = "ok"
	Skip Status = "skip"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Finding is one row of a Report.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	// Subject is a Node, a Service, a pool or the like; empty for the check as a whole.
	Subject string `json:"subject,omitempty"`
	// Reason is stable. Where the controller would record an event, it is that event's.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Remedy is set on every Warn and Fail.
	Remedy string `json:"remedy,omitempty"`
}

func ok(reason, format string, args ...any) Finding {
	return Finding{Status: OK, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func skip(reason, format string, args ...any) Finding {
	return Finding{Status: Skip, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// problem lacks its remedy, which withRemedy supplies.
type problem Finding

func warn(reason, format string, args ...any) problem {
	return problem{Status: Warn, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func fail(reason, format string, args ...any) problem {
	return problem{Status: Fail, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p problem) withRemedy(remedy string) Finding {
	p.Remedy = remedy
	return Finding(p)
}

func (f Finding) about(subject string) Finding {
	f.Subject = subject
	return f
}

// unreadable is the failure of a read from Oxide that the earlier checks gave reason to expect to work.
func unreadable(what string, err error) Finding {
	p := fail("Unreadable", "Cannot read %s: %v", what, err)
	if oxideapi.IsDenied(err) || oxideapi.IsNotFound(err) {
		return p.withRemedy("Check that the token is valid and that its user has a role on the project.")
	}
	return p.withRemedy("Run doctor again. If this lasts, give the rack's operator the request ID.")
}

// advice says how grave a controller's Warning is. Its message has the particulars of the remedy.
var advice = map[string]struct {
	status Status
	remedy string
}{
	"InvalidRequest":       {Fail, "Correct the Service's annotations."},
	"UnknownAnnotation":    {Warn, "Correct or remove the annotation."},
	"SharedIPConflict":     {Fail, "Give Services that share a key distinct ports and the same request, or use another key."},
	"AddressUnavailable":   {Fail, "Free the address, or ask for another."},
	"AddressNotInherited":  {Fail, "See that one Service alone has the address in its status, and that no other cluster's instance holds it."},
	"PortReserved":         {Fail, "Change the port, use an external subnet, or edit loadBalancer.reservedPorts."},
	"PortConflict":         {Fail, "Add a Node, change the port, or use an external subnet."},
	"NoEligibleNode":       {Fail, "Fix what rules the Nodes out, or add a Node."},
	"HolderUnfit":          {Warn, "Fix the holder, or make another Node eligible."},
	"EndpointsWithoutNode": {Warn, "Set oxide.computer/node-selector to the Nodes that serve it."},

	firewall.ReasonClosed:       {Fail, "Change the VPC's rules as described."},
	firewall.ReasonPartlyClosed: {Warn, "List the intended clients in loadBalancerSourceRanges, or widen the rule."},
	firewall.ReasonReservedPort: {Fail, "Use another port, or set " + firewall.OpenReservedPortsAnnotation + "."},
	firewall.ReasonProtocol:     {Warn, "Use TCP or UDP."},
	firewall.ReasonBadRanges:    {Fail, "Correct loadBalancerSourceRanges."},
	firewall.ReasonWider:        {Warn, "Narrow the rule that is named."},

	routes.ReasonOff:         {Fail, "Fix what is named, or unset routes.router."},
	routes.ReasonTransitIP:   {Fail, "Stop the instance and add the pod range to its primary NIC's transit IPs, or replace it."},
	routes.ReasonUnroutable:  {Fail, "Fix what is named, or remove the Node."},
	routes.ReasonNotAttached: {Warn, "Make the router the subnet's custom router."},
}

// fromWarning turns what a controller would say in an event into a Finding.
func fromWarning(subject string, warning kube.Warning) Finding {
	a, known := advice[warning.Reason]
	if !known {
		a.status, a.remedy = Warn, "Look the reason up in docs/troubleshooting.md."
	}
	return Finding{Status: a.status, Subject: subject, Reason: warning.Reason, Message: warning.Message, Remedy: a.remedy}
}

// firstFew lists the first few of the names.
func firstFew(names []string) string { return firewall.FirstOf(names, 3) }
