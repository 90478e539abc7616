package firewall

import (
	"errors"
	"reflect"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/metrics"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

var closedServices = metrics.Gauge("oxide_firewall_closed_services", "Placed Services with a TCP or UDP port that the VPC firewall closes to their clients.")

// report tells each Service what the firewall does to it.
func (c *Controller) report() {
	warnings, closed := map[string][]kube.Warning{}, map[string]bool{}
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
			all.Warnings = []kube.Warning{kube.Warningf(ReasonFull,
				"The Service's firewall rules do not fit: a VPC holds %d rules, in 1 MiB. Remove other rules, or give fewer ports or source ranges.", maxRules)}
		case c.manage && v.err != nil && !reflect.DeepEqual(have[placed.service], want.ours[placed.service]):
			all.Warnings = []kube.Warning{kube.Warningf(ReasonNotUpdated,
				"The VPC firewall may not match the Service's ports, source ranges and holder: %v. %s", v.err, remedy(v.err))}
		case !known:
			all.Warnings = []kube.Warning{kube.Warningf(ReasonUnchecked,
				"Cannot tell whether the VPC firewall admits the Service's ports or enforces its source ranges: %v. %s", v.err, remedy(v.err))}
		}
		reviews[placed.service] = all
	}
	return reviews
}

func remedy(err error) string {
	switch {
	case errors.Is(err, oxideapi.ErrLossy):
		return "Upgrade the controller, or keep the rules yourself."
	case oxideapi.IsDenied(err):
		return "Check the token; firewall.manage needs the collaborator role on the project."
	default:
		return "It will be tried again."
	}
}
