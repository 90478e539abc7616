package plan

import (
	"slices"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// serviceGroup is the Services that use the same addresses: one Service, or those with one shared-ip key.
type serviceGroup struct {
	owner ownership.Owner
	// families are those in which the owner's addresses are this group's. A key counts for each family by
	// itself, so sharers that have only IPv4 and sharers that have only IPv6 are two groups.
	families oxideapi.Family
	// members has first the Service with the best right to its ports.
	members []*service
	// lead is the Service whose request says which addresses the group gets. A port edit does not change who that is.
	lead *service
	// waitingSharers are the Services that could join if the group were on another Node.
	waitingSharers []*service

	// refused marks the group of one Service that may not share the address that it asks to.
	refused bool
	// lookups must be made before it is known whether that Service may share.
	lookups []Step
}

// grouping is the groups of all the live Services.
type grouping struct {
	// all is oldest first, except that the groups of refused sharers come last.
	all     []*serviceGroup
	byOwner map[ownership.Owner][]*serviceGroup
}

// of returns the group whose mark the address has, or nil.
func (groups grouping) of(a *address.Address) *serviceGroup {
	for _, g := range groups.byOwner[a.Mark.Owner] {
		if g.families&a.Family() != 0 {
			return g
		}
	}
	return nil
}

// groupServices puts each live Service in one group.
func (c *cluster) groupServices() (grouping, warnings) {
	found := warnings{}
	var owners []ownership.Owner
	byOwner := map[ownership.Owner][]*service{}
	for _, s := range c.live {
		s.warnOfRequest(found)
		if byOwner[s.owner()] == nil {
			owners = append(owners, s.owner())
		}
		byOwner[s.owner()] = append(byOwner[s.owner()], s)
	}

	var groups, refused []*serviceGroup
	for _, owner := range owners {
		lead := c.leadOf(owner, byOwner[owner])
		g, other := &serviceGroup{owner: owner, families: oxideapi.BothFamilies}, &serviceGroup{owner: owner}
		var ofLead, ofOther []*service
		for _, s := range byOwner[owner] {
			if s.request.Complements(lead.request.Source) {
				ofOther, g.families, other.families = append(ofOther, s), lead.request.Families[0], s.request.Families[0]
			} else {
				ofLead = append(ofLead, s)
			}
		}
		groups, refused = append(groups, g), append(refused, c.admit(g, ofLead, found)...)
		if len(ofOther) > 0 {
			groups, refused = append(groups, other), append(refused, c.admit(other, ofOther, found)...)
		}
	}
	result := grouping{all: append(groups, refused...), byOwner: map[ownership.Owner][]*serviceGroup{}}
	for _, g := range result.all {
		result.byOwner[g.owner] = append(result.byOwner[g.owner], g)
	}
	return result, found
}

// admit makes members of the Services that may share the group's addresses, and returns a group of one for each of the rest.
func (c *cluster) admit(g *serviceGroup, services []*service, found warnings) (refused []*serviceGroup) {
	g.lead = c.leadOf(g.owner, services)
	for _, s := range c.byRightToPorts(g.owner, services) {
		verdict := c.judgeSharer(g, s)
		if verdict.conflict != "" {
			found.warn(verdict.reason.Warningf("The Service cannot share %q: %s", g.owner.Name, verdict.conflict), s)
		}
		if verdict.waitsForNode {
			g.waitingSharers = append(g.waitingSharers, s)
		}
		if verdict.leads {
			g.lead = s
		}
		if verdict.joins() {
			g.members = append(g.members, s)
			continue
		}
		alone := groupOfOne(s)
		alone.refused, alone.lookups = true, verdict.lookups
		refused = append(refused, alone)
	}
	return refused
}

func groupOfOne(s *service) *serviceGroup {
	return &serviceGroup{owner: s.unsharedOwner(), families: oxideapi.BothFamilies, members: []*service{s}, lead: s}
}

func (s *service) warnOfRequest(found warnings) {
	if s.invalid != nil {
		found.warn(invalidRequest(s.invalid), s)
	}
	if keys := strings.Join(s.request.Unknown, ", "); keys != "" {
		found.warn(reasons.UnknownAnnotation.Warningf("This CCM does not know %s, so it allocates and replaces no address", keys), s)
	}
	if keys := strings.Join(s.request.Foreign, " or "); keys != "" {
		found.warn(reasons.ForeignAnnotation.Warningf("This CCM cannot do what %s asks, so it allocates and replaces no address", keys), s)
	}
}

func invalidRequest(err error) reasons.Warning {
	return reasons.InvalidRequest.Warningf("%v. Until that is corrected, no address is allocated or replaced", err)
}

// publishes reports that the address is in some member's status.
func (g *serviceGroup) publishes(a *address.Address) bool {
	return slices.ContainsFunc(g.members, func(s *service) bool { return slices.Contains(s.published.addresses, a) })
}

func (g *serviceGroup) anyMember(test func(*service) bool) bool {
	return slices.ContainsFunc(g.members, test)
}

// takesPortOf reports that a member of the group, which may be nil, has one of another Service's ports.
func (g *serviceGroup) takesPortOf(s *service) bool {
	return g != nil && g.anyMember(func(member *service) bool { return member != s && s.portInCommon(member) != 0 })
}
