package loadbalancer

import (
	"fmt"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

// move is what it takes to bring a claim's addresses and statuses to its decision.
type move struct {
	*claim
	world *world
	// target is nil when the claim has no holder.
	target *host
	// leaving must be detached, and arriving attached to the target.
	leaving, arriving []*address
	// planned means that the old holder still serves, so kube-proxy gets time to prepare the new one.
	planned bool
}

func (w *world) move(c *claim) *move {
	m := &move{claim: c, world: w, target: w.hosts.byName[c.decision.Node]}
	for _, a := range c.held {
		holder := w.holderOf(a)
		fits := false
		if m.target != nil && !m.target.has(a) {
			// A holder that is kept for want of a better may be unable to take more.
			_, hasFamily := m.target.privateIP(familyOf(a.IP))
			fits = hasFamily && (!c.decision.NoBetterNode || !c.decision.Reason.Dead() && c.decision.Reason != placement.Full)
		}
		if fits {
			m.arriving = append(m.arriving, a)
		}
		// MovingFrom where its ports clash, the address would lead its clients to another Service.
		if a.InstanceID != "" && (fits || m.evicted(holder)) {
			m.leaving = append(m.leaving, a)
			m.planned = m.planned || holder != nil && !holder.fault.Dead() && !m.evicted(holder) && c.decision.Reason != placement.Drift
		}
	}
	return m
}

// stalled reports that an address which is new to the claim has no Node to go to.
func (m *move) stalled() bool {
	return slices.ContainsFunc(m.held, func(a *address) bool {
		return a.InstanceID == "" && !m.shows(a) && !slices.Contains(m.arriving, a)
	})
}

// origin returns the Node that the move is from. After a detach, only a status may still know it.
func (m *move) origin() string {
	for _, a := range m.leaving {
		if h := m.world.holderOf(a); h != nil {
			return h.node.Name
		}
	}
	for node := range m.members[0].listed {
		if node != m.decision.Node {
			return node
		}
	}
	return ""
}

func (m *move) evicted(h *host) bool {
	return h != nil && slices.Contains(m.decision.WithdrawFrom, h.node.Name)
}

// status returns a member's status for the addresses as they are now, and also
// lists the target if announce is set.
func (m *move) status(member *service, held []*address, announce bool) ingress {
	var public []*address
	var at []*host
	// The status is all that ties a contested address to its Service.
	all := slices.Concat(held, slices.DeleteFunc(slices.Clone(member.shown), func(a *address) bool { return !slices.Contains(m.contested, a) }))
	m.sortByFamily(all)
	for _, a := range all {
		// An address stays in the status until its replacement works.
		if i := slices.IndexFunc(m.outgoing, func(old *address) bool {
			return familyOf(old.IP) == familyOf(a.IP) && m.stillServes(old, member)
		}); i >= 0 && m.target != nil && !m.target.has(a) {
			a = m.outgoing[i]
		}
		public = append(public, a)
		if h := m.world.holderOf(a); h != nil && !m.evicted(h) && !slices.Contains(at, h) {
			at = append(at, h)
		}
	}
	if announce && m.target != nil && !slices.Contains(at, m.target) {
		at = append(at, m.target)
	}
	return status(member.Service, public, at)
}

// stillServes reports whether an outgoing address may stay in a status. Placement
// judges ports by the new address, and a subnet's may be forbidden to a floating IP.
func (m *move) stillServes(old *address, member *service) bool {
	holder := m.world.holderOf(old)
	if holder == nil || !m.shows(old) {
		return false
	}
	_, listed := member.listed[holder.node.Name]
	return old.Kind != oxideapi.FloatingIP || listed && !slices.ContainsFunc(member.request.Ports, m.world.reserved)
}

// published reports whether every member has the status that goes with announce.
func (m *move) published(announce bool) bool {
	return !slices.ContainsFunc(m.members, func(s *service) bool { return !hasStatus(s.Service, m.status(s, m.held, announce)) })
}

func (m *move) done() bool {
	return len(m.leaving)+len(m.arriving) == 0 && m.published(false)
}

// intent changes when the last try's back-off should no longer apply. The target
// is no part of it, or a refusal from every Node would become a tight loop.
func (m *move) intent() string {
	intent := fmt.Sprint(m.decision.Reason, m.target == nil, len(m.leaving), m.planned, m.ports())
	for _, a := range m.held {
		intent += " " + a.ID + "@" + a.InstanceID
		if h := m.world.holderOf(a); h != nil {
			intent += ":" + string(h.instance.RunState)
		}
	}
	for _, member := range m.members {
		intent += " " + string(member.UID)
	}
	return intent
}
