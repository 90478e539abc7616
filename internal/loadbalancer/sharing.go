package loadbalancer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// faulty reports that the request may not say what its author meant.
func (s *service) faulty() bool {
	return s.invalid != nil || len(s.request.Unknown) > 0
}

// keepSharing restores the key that a faulty request may only have misspelt.
func (s *service) keepSharing() {
	for _, a := range s.shown {
		if s.request.SharedKey == "" && s.faulty() && related(s, a) && a.mark.owner.shared {
			s.request.SharedKey = a.mark.owner.name
		}
	}
}

func (s *service) servedBy(o owner) bool {
	return slices.ContainsFunc(s.shown, func(a *address) bool { return a.mark.owner == o })
}

// established reports that the Service is served by the owner's address, or was until someone deleted that.
func (s *service) established(o owner) bool {
	return s.servedBy(o) || len(s.former) > 0
}

// leadOf returns the oldest served Service that says anything of the address, or else the oldest served one.
func leadOf(o owner, services []*service) (lead *service) {
	for _, s := range services {
		switch {
		case !s.established(o):
		case s.request.particular() || s.faulty():
			return s
		case lead == nil:
			lead = s
		}
	}
	return lead
}

// byStanding puts first the Services that are served as they ask, so that an edit or a newcomer cannot displace them.
func (w *world) byStanding(o owner, services []*service) []*service {
	standing := func(s *service) int {
		served, unedited := s.established(o), len(notGiven(s, s.onSubnet)) == 0
		for _, given := range s.listed {
			unedited = unedited || len(notGiven(s, given)) == 0
		}
		sound := s.invalid == nil && !w.takesReserved(s)
		return slices.Index([]bool{served && unedited, served && sound, sound, true}, true)
	}
	return slices.SortedStableFunc(slices.Values(services), func(a, b *service) int { return cmp.Compare(standing(a), standing(b)) })
}

func notGiven(s *service, given []placement.Port) []placement.Port {
	return slices.DeleteFunc(slices.Clone(s.request.Ports), func(port placement.Port) bool { return slices.Contains(given, port) })
}

func (w *world) takesReserved(s *service) bool {
	return s.request.Kind == oxideapi.FloatingIP && slices.ContainsFunc(s.request.Ports, w.reserved)
}

// admit adds a Service to a claim, or says what stands in the way or must first be looked up.
func (w *world) admit(c *claim, s *service) (obstacle string, lookups []need) {
	leads := false
	// A misspelt request is no ground for turning out a Service that is being served.
	misspelt := s.servedBy(c.owner) && len(s.request.Unknown)+len(c.lead.request.Unknown) > 0
	if s.invalid == nil && c.lead.invalid == nil && !misspelt && !c.lead.request.admits(s.request.Source) {
		if leads, lookups = w.mayLead(c, s); len(lookups) > 0 {
			return "", lookups
		}
		if !leads {
			return fmt.Sprintf("Service %s asks for another address, type or IP family; make them agree", c.lead.Name), nil
		}
	}
	if len(c.members) > 0 {
		if obstacle = w.obstacle(c, s); obstacle != "" {
			return obstacle, nil
		}
	}
	if c.members = append(c.members, s); leads {
		c.lead = s
	}
	return "", nil
}

// mayLead reports that the Service only settles what the lead leaves open, and changes no address that the claim has or had.
func (w *world) mayLead(c *claim, s *service) (bool, []need) {
	if lead := c.lead.request; lead.particular() || len(lead.Unknown) > 0 || !lead.sameSort(s.request.Source) {
		return false, nil
	}
	own := w.ledger.owned[c.owner]
	if len(own)+len(c.lead.former) == 0 {
		return true, nil
	}
	wants, lookups, _ := w.wants(s.request.Source)
	changes := func(want want) bool {
		// Naming an address that we allocated would turn it into a borrowed one.
		return !slices.ContainsFunc(own, want.satisfiedBy) || want.named != nil && !want.named.mark.borrowed
	}
	return len(wants) > 0 && !slices.ContainsFunc(wants, changes), lookups
}

func (w *world) obstacle(c *claim, s *service) string {
	for _, member := range c.members {
		if port, clash := placement.CommonPort(s.request.Ports, member.request.Ports); clash {
			return fmt.Sprintf("Service %s has port %s; give each its own ports", member.Name, port)
		}
	}
	switch {
	case w.takesReserved(s):
		return "it has a reserved port"
	case s.invalid != nil && !s.servedBy(c.owner):
		return "its request is invalid"
	case !s.servedBy(c.owner) && w.works(s) && c.members[0].servedBy(c.owner) && !w.works(c.members[0]):
		return "that address is on no working Node, so the Service keeps its own for now"
	}
	// Joining must not get the others evicted from their holder.
	for node := range c.members[0].listed {
		asked := notGiven(s, s.listed[node])
		for _, other := range w.live {
			if port, clash := placement.CommonPort(asked, other.listed[node]); clash && other != s && slices.Contains(other.request.Ports, port) {
				c.wishers = append(c.wishers, s)
				return fmt.Sprintf("port %s is taken on its holder by %s; it joins once a Node has all the ports free", port, ownerOf(other.Service))
			}
		}
	}
	return ""
}
