package firewall

import (
	"errors"
	"reflect"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/metrics"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

var closedServices = metrics.Gauge("oxide_firewall_closed_services", "Placed Services with a TCP or UDP port that the VPC firewall closes to their clients.")

// report tells each Service what the firewall does to it.
func (c *Controller) report() {
	warnings, closed := map[string][]reasons.Warning{}, map[string]bool{}
	for _, v := range c.vpcs {
		for service, review := range c.review(v) {
			warnings[service] = append(warnings[service], review.Warnings...)
			if review.Closed {
				closed[service] = true
			}
		}
	}
	for _, service := range c.services {
		c.events.Standing(service.Service, slices.Concat(service.requirement.Warnings, warnings[service.requirement.service])...)
	}
	closedServices.Set(float64(len(closed)))
}

// review judges a VPC's Services by the rules last known to be enforced, so
// that an outage troubles only the Services that have changed since.
func (c *Controller) review(v *vpc) map[string]Review {
	ruleset := NewRuleset(v.enforced)
	have, _ := split(c.clusterID, v.enforced)
	var want plan
	if c.manage {
		want = newPlan(c.clusterID, v.enforced, v.placements)
	}
	reviews := map[string]Review{}
	for _, placed := range v.placements {
		var all Review
		known := v.enforced != nil
		for _, instance := range placed.instances {
			nic, found := c.nic(v, instance)
			if known = known && (nic.Subnet != "" || v.err == nil); known && found {
				review := ruleset.Review(placed.Requirement, nic)
				all.Closed, all.Warnings = all.Closed || review.Closed, append(all.Warnings, review.Warnings...)
			}
		}
		switch {
		case want.full.Has(placed.service):
			all.Warnings = []reasons.Warning{reasons.FirewallFull.Warningf("The Service's firewall rules do not fit: a VPC holds %d rules, in 1 MiB", maxRules)}
		case c.manage && v.err != nil && !reflect.DeepEqual(have[placed.service], want.ours[placed.service]):
			all.Warnings = []reasons.Warning{NotUpdated(v.err)}
		case !known:
			all.Warnings = []reasons.Warning{Unchecked(v.err)}
		}
		reviews[placed.service] = all
	}
	return reviews
}

// NotUpdated is the Warning for an error that kept a Service's rules from being written.
func NotUpdated(err error) reasons.Warning {
	reason := reasons.FirewallWriteFailed
	if errors.Is(err, oxideapi.ErrLossy) {
		reason = reasons.FirewallWriteRefused
	}
	return reason.Warningf("The VPC firewall may not match the Service's ports, source ranges and holder: %v", err)
}

// Unchecked is the Warning for an error that kept the VPC's rules from being read.
func Unchecked(err error) reasons.Warning {
	reason := reasons.FirewallUnreadable
	if errors.Is(err, oxideapi.ErrLossy) {
		reason = reasons.FirewallNotUnderstood
	}
	return reason.Warningf("Cannot tell whether the VPC firewall admits the Service's ports or enforces its source ranges: %v", err)
}
