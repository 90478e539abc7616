package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

// The rules for Services with one shared-ip key. They have one aim: neither a new Service nor an
// edit of one sharer may take the address, or a port, from a sharer that is being served.

// effectiveSharedKey returns the Service's shared-ip key. One whose request may be mistyped keeps the owner of the address in its status.
func (s *service) effectiveSharedKey() string {
	switch i := slices.IndexFunc(s.published.addresses, s.mayHaveOwned); {
	case i < 0 || !s.mayBeMistyped():
		return s.request.SharedKey
	case s.published.addresses[i].Mark.Owner.Shared:
		return s.published.addresses[i].Mark.Owner.Name
	}
	return ""
}

// mayHaveOwned reports that the address is marked as the Service's own, or as shared in its namespace.
// If the Service's status has such an address, the Service used it before an edit of shared-ip.
func (s *service) mayHaveOwned(a *address.Address) bool {
	owner := a.Mark.Owner
	return a.Ours() && (owner == s.unsharedOwner() || (owner.Shared && owner.Namespace == s.Namespace))
}

// servedBy reports that the Service's status has one of the owner's addresses.
func (s *service) servedBy(owner ownership.Owner) bool {
	return slices.ContainsFunc(s.published.addresses, func(a *address.Address) bool { return a.Mark.Owner == owner })
}

// established reports that the Service is served by the owner's address, or was until someone deleted that.
func (s *service) established(owner ownership.Owner) bool {
	return s.servedBy(owner) || len(s.published.lostIPs) > 0
}

// leadOf returns the oldest established Service that names an address or a pool, or may have meant to. If none does,
// it returns the oldest established one, and failing that the one with the best right to its ports.
func (c *cluster) leadOf(owner ownership.Owner, services []*service) (lead *service) {
	for _, s := range services {
		switch {
		case !s.established(owner):
		case s.request.Specific() || s.mayBeMistyped():
			return s
		case lead == nil:
			lead = s
		}
	}
	return cmp.Or(lead, c.byRightToPorts(owner, services)[0])
}

// byRightToPorts returns the Services in the order in which they may join a group. Of two with one port, the later is refused.
func (c *cluster) byRightToPorts(owner ownership.Owner, services []*service) []*service {
	rank := func(s *service) int {
		acceptable := s.invalid == nil && !c.takesReservedPort(s) && (s.established(owner) || !s.notUnderstood())
		switch {
		case s.established(owner) && s.hasAllItsPorts():
			return 0
		case s.established(owner) && acceptable:
			return 1
		case acceptable:
			return 2
		}
		return 3
	}
	return slices.SortedStableFunc(slices.Values(services), func(a, b *service) int { return cmp.Compare(rank(a), rank(b)) })
}

// hasAllItsPorts reports that the status gives the Service every port of its spec, so that none was added since.
func (s *service) hasAllItsPorts() bool {
	return len(s.request.Ports.Without(s.published.allPorts)) == 0
}

func (c *cluster) takesReservedPort(s *service) bool {
	return s.request.Kind == oxideapi.FloatingIP && c.reservedPortOf(s) != 0
}

// onWorkingNode reports that one of the addresses in the Service's status is attached to a Node that is not dead.
func (c *cluster) onWorkingNode(s *service) bool {
	return slices.ContainsFunc(s.published.addresses, func(a *address.Address) bool {
		n := c.holderOf(a)
		return n != nil && !n.fault.Dead()
	})
}

// sharedPortInUse reports that the Service asks for a port of a shared address that another's status still has, as that of a
// deleted or departed sharer does for a moment. Placement sees only the ports of Nodes, and of other owners.
func (c *cluster) sharedPortInUse(s *service, a *address.Address) bool {
	newPorts := s.request.Ports
	if s.published.has(a) {
		newPorts = newPorts.Without(s.published.allPorts)
	}
	return len(newPorts) > 0 && slices.ContainsFunc(c.publishers[a], func(other *service) bool {
		return other != s && newPorts.Common(other.claimed.allPorts.Intersection(other.request.Ports)) != 0
	})
}

// sharerVerdict says whether a Service may join a group.
type sharerVerdict struct {
	// reason and conflict say why it may not.
	reason   *reasons.Reason
	conflict string
	// waitsForNode means that the conflict would end if the group were on another Node.
	waitsForNode bool
	// lookups must be made before there is an answer.
	lookups []Step
	// leads means that it joins as the new lead.
	leads bool
}

func (v sharerVerdict) joins() bool { return v.conflict == "" && len(v.lookups) == 0 }

// judgeSharer says whether the Service may join the members that the group has so far.
func (c *cluster) judgeSharer(g *serviceGroup, s *service) sharerVerdict {
	lead := g.lead
	// Requests are compared only if both can be trusted. A misspelt key must not remove a served Service from its group.
	misspelt := s.servedBy(g.owner) && (s.notUnderstood() || lead.notUnderstood())
	canCompare := s.invalid == nil && lead.invalid == nil && !misspelt
	leads := lead == s
	if canCompare && !lead.request.Satisfies(s.request.Source) {
		var lookups []Step
		leads, lookups = c.mayLead(g.owner, lead, s)
		if len(lookups) > 0 {
			return sharerVerdict{lookups: lookups}
		}
		if !leads {
			return sharerVerdict{reason: reasons.SharersDisagree,
				conflict: fmt.Sprintf("Service %s asks for another address, type or IP family", lead.Name)}
		}
	}
	if lead.invalid != nil && s.invalid == nil && !s.established(g.owner) {
		return sharerVerdict{reason: reasons.SharersDisagree, conflict: fmt.Sprintf("the request of Service %s is invalid", lead.Name)}
	}
	for _, a := range c.Addresses.OwnedBy(g.owner) {
		// Those that have an address may keep it against the operator's rules, but no other Service may join them on it.
		if refusal := c.grantOf(s).Refuses(c.Addresses, a); refusal != nil && !s.servedBy(g.owner) && g.publishes(a) {
			return sharerVerdict{reason: refusal.Reason, conflict: refusal.Detail}
		}
	}
	if len(g.members) > 0 {
		if verdict := c.conflictWithMembers(g, s); !verdict.joins() {
			return verdict
		}
	}
	return sharerVerdict{leads: leads}
}

// mayLead is for a Service that names an address or a pool where the lead names none. It may become
// the lead if that changes no address that the group has, or had until it was deleted by hand.
func (c *cluster) mayLead(owner ownership.Owner, lead, s *service) (bool, []Step) {
	if lead.request.Specific() || lead.notUnderstood() || !lead.request.SameKindAndFamilies(s.request.Source) {
		return false, nil
	}
	owned := c.Addresses.OwnedBy(owner)
	hasAddress := slices.ContainsFunc(s.request.Families, func(family oxideapi.Family) bool { return hasFamily(owned, family) })
	if !hasAddress && len(lead.published.lostIPs) == 0 {
		return true, nil
	}
	desired, lookups, _ := c.desiredAddresses(s.request.Source)
	changesAddress := func(d desiredAddress) bool { return !slices.ContainsFunc(owned, d.satisfiedBy) }
	return len(desired) > 0 && !slices.ContainsFunc(desired, changesAddress), lookups
}

func (c *cluster) conflictWithMembers(g *serviceGroup, s *service) sharerVerdict {
	for _, member := range g.members {
		if port := s.portInCommon(member); port != 0 {
			return sharerVerdict{reason: reasons.SharersPortConflict, conflict: fmt.Sprintf("Service %s has port %s", member.Name, port)}
		}
	}
	first, isNew := g.members[0], !s.servedBy(g.owner)
	switch {
	case c.takesReservedPort(s):
		return sharerVerdict{reason: reasons.SharersPortConflict, conflict: "it has a reserved port"}
	case isNew && (s.invalid != nil || (s.notUnderstood() && !s.established(g.owner))):
		return sharerVerdict{reason: reasons.SharersDisagree, conflict: "its request is invalid or not understood"}
	case isNew && c.onWorkingNode(s) && !c.onWorkingNode(first):
		return sharerVerdict{reason: reasons.SharerWaitsForNode,
			conflict: "that address is on no working Node, so the Service keeps its own for now"}
	}
	// If it brought a port that is taken on the holder, placement would withdraw the whole group from there.
	for _, on := range first.claimed.listings() {
		if port, taker := c.takerOfNewPort(s, on); port != 0 {
			return sharerVerdict{reason: reasons.SharerWaitsForNode,
				conflict: fmt.Sprintf("port %s is taken on its holder by %s", port, taker.unsharedOwner()), waitsForNode: taker.isLive()}
		}
	}
	return sharerVerdict{}
}

// takerOfNewPort returns a port that the Service does not have on a Node's address yet, and that another of ours has there.
func (c *cluster) takerOfNewPort(s *service, on listing) (port.Port, *service) {
	newPorts := s.request.Ports.Without(s.published.listed[on])
	if len(newPorts) == 0 || s.families&on.family == 0 {
		return 0, nil
	}
	for _, other := range slices.Concat(c.live, c.deleting) {
		if port := newPorts.Common(other.claimed.listed[on].Intersection(other.request.Ports)); port != 0 && other != s {
			return port, other
		}
	}
	return 0, nil
}
