package plan

import (
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// withdrawals are the entries that must leave each Service's status at once.
type withdrawals map[*service][]listing

// placeSlots gives each slot its decision.
func (c *cluster) placeSlots(groups []*matchedGroup, memory Memory) (withdrawals, warnings) {
	var slots []*slot
	for _, g := range groups {
		slots = append(slots, c.shareOutListings(g, memory)...)
	}
	// kube-proxy serves a deleted Service until its status is cleared, so its ports are placed too.
	all := slices.Clip(slots)
	for _, s := range c.deleting {
		g := &matchedGroup{serviceGroup: groupOfOne(s)}
		if s.servedBy(s.owner()) {
			// The other sharers wait for its ports, and do not flee from them.
			g.owner = s.owner()
		}
		all = append(all, c.shareOutListings(g, memory)...)
	}
	c.runPlacement(all, memory)
	found := warnings{}
	// If a replacement address fits on no Node, keep the old one and place again.
	revised := false
	for _, sl := range slots {
		if i := slices.IndexFunc(sl.replaced, sl.group.publishes); i >= 0 && c.newAddressFitsNowhere(sl) {
			c.warnOfPlacement(sl, found)
			sl.current, revised = sl.replaced[i], true
			sl.replaced = slices.Delete(sl.replaced, i, i+1)
		}
	}
	if revised {
		c.runPlacement(all, memory)
	}
	for _, sl := range slots {
		c.warnOfPlacement(sl, found)
		if sl.needsFirstAddress() && sl.decision.Node == "" && !sl.decision.LacksOnlyEndpoint {
			sl.step = nil
		}
	}
	for _, g := range groups {
		c.warnMembers(g, found)
	}
	withdrawn := withdrawals{}
	for _, sl := range all {
		for _, node := range sl.decision.WithdrawFrom {
			for _, s := range sl.group.members {
				withdrawn[s] = append(withdrawn[s], listing{node, sl.Family})
			}
		}
	}
	return withdrawn, found
}

// needsFirstAddress reports that the slot is to be given any address, which is worth allocating only if some Node could take it.
func (sl *slot) needsFirstAddress() bool {
	_, allocates := sl.step.(Allocate)
	return allocates && sl.current == nil && !sl.awaitsNamedIP
}

func (c *cluster) newAddressFitsNowhere(sl *slot) bool {
	return sl.current != nil && !sl.closed() && !isAttached(sl.current) && !sl.group.publishes(sl.current) && c.targetOf(sl) == nil
}

// shareOutListings gives each Node that the statuses list to one slot, since an entry does not say which address it is for.
// It returns the group's slots, with an empty one for a family that is listed and has none.
func (c *cluster) shareOutListings(g *matchedGroup, memory Memory) []*slot {
	for _, s := range g.members {
		for _, on := range s.claimed.listings() {
			claim := func(sl *slot) int {
				_, has := sl.listed[on.node]
				move, _ := memory.moveOf(sl)
				switch {
				case sl.Family != on.family:
					return 0
				case has, slices.ContainsFunc(sl.addresses(), c.nodes.byName[on.node].holds):
					return 5
				case on.node == move.announced, on.node == move.from, on.node == c.Jobs[sl.job(MoveJob)].Target:
					return 4
				case len(sl.listed) == 0 && sl.wanted && (sl.current == nil || !s.published.lists(c.holderOf(sl.current), sl.Family)):
					return 3
				case sl.current != nil && (c.holderOf(sl.current) == nil || c.holderOf(sl.current).fault != ""):
					return 2
				}
				return 1
			}
			if !g.anySlot(func(sl *slot) bool { return sl.Family == on.family }) {
				g.slotAt(SlotKey{Family: on.family})
			}
			sl := slices.MaxFunc(g.slots, func(a, b *slot) int { return claim(a) - claim(b) })
			sl.listed[on.node] = sl.listed[on.node].Union(s.claimed.listed[on])
		}
	}
	return g.slots
}

func (c *cluster) runPlacement(slots []*slot, memory Memory) {
	input, placed := make([]placement.Slot, len(slots)), map[*address.Address]bool{}
	for i, sl := range slots {
		move, _ := memory.moveOf(sl)
		input[i] = c.placementSlot(sl)
		input[i].MovingFrom, input[i].MovingTo = move.from, c.Jobs[sl.job(MoveJob)].Target
		placed[sl.current] = !input[i].Leaving
	}
	for i, decision := range placement.Place(c.placementNodes(placed), input, c.now) {
		slots[i].decision = decision
	}
}
