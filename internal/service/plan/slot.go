package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

// SlotKey tells one owner's addresses apart. Those of one Family are siblings.
type SlotKey struct {
	Family oxideapi.Family
	Index  int
}

func slotKeyOf(a *address.Address) SlotKey { return SlotKey{a.Family(), a.Mark.Index} }

// slot is the place of one address in a group. Each is filled, placed and moved by itself, and a status is the union of them.
type slot struct {
	SlotKey
	group *matchedGroup
	// users are the members whose source ranges do not close its family. With none, its address is kept, detached and out of the status.
	users []*service
	// wanted means that the group asks for it, and optional that it can do without: no failure to fill it is then a Warning.
	wanted, optional bool

	// current is the address that it should use now, if any.
	current *address.Address
	// replaced are its other addresses. Each is released once no status has it.
	replaced []*address.Address
	// unmarked is an address in the statuses that lacks the group's mark. It is being taken over, or is contested.
	unmarked *address.Address
	// step, if any, is the allocation of the address that it lacks, or a lookup that must come first.
	step Step
	// lostIP is the one that its allocation tries first. awaitsNamedIP means that it is about to allocate that or another particular IP.
	lostIP        netip.Addr
	awaitsNamedIP bool

	// listed are the Nodes that the statuses list for its sake, with the ports that were given there.
	listed   map[string]port.Set
	decision placement.Decision
}

// slotAt returns the group's slot with that key, which it adds if need be.
func (g *matchedGroup) slotAt(key SlotKey) *slot {
	if i := slices.IndexFunc(g.slots, func(sl *slot) bool { return sl.SlotKey == key }); i >= 0 {
		return g.slots[i]
	}
	sl := &slot{SlotKey: key, group: g, listed: map[string]port.Set{}}
	sl.users = slices.DeleteFunc(slices.Clone(g.members), func(s *service) bool { return !sl.serves(s) })
	g.slots = append(g.slots, sl)
	return sl
}

func (g *matchedGroup) sortSlots() {
	position := func(sl *slot) int { return slices.Index(g.lead.request.Families, sl.Family) }
	slices.SortFunc(g.slots, func(a, b *slot) int {
		return cmp.Or(cmp.Compare(position(a), position(b)), cmp.Compare(a.Index, b.Index))
	})
}

func (g *matchedGroup) anySlot(test func(*slot) bool) bool { return slices.ContainsFunc(g.slots, test) }

// current returns the current address of each slot that has one.
func (g *matchedGroup) current() (list []*address.Address) {
	for _, sl := range g.slots {
		if sl.current != nil {
			list = append(list, sl.current)
		}
	}
	return list
}

// fill makes the address the slot's current one, and has it marked so.
func (sl *slot) fill(a *address.Address, mark ownership.AddressMark) {
	sl.current = a
	if mark != a.Mark {
		sl.group.steps = append(sl.group.steps, SetMark{a, mark})
	}
}

// addresses returns the current one, if any, and then those that are replaced.
func (sl *slot) addresses() []*address.Address {
	if sl.current == nil {
		return slices.Clip(sl.replaced)
	}
	return append([]*address.Address{sl.current}, sl.replaced...)
}

func (sl *slot) job(kind JobKind) JobKey {
	return JobKey{Kind: kind, Owner: sl.group.owner, Slot: sl.SlotKey}
}

// anySibling tests the group's other slots of the same family.
func (sl *slot) anySibling(test func(*slot) bool) bool {
	return sl.group.anySlot(func(other *slot) bool { return other != sl && other.Family == sl.Family && test(other) })
}

func (sl *slot) serves(member *service) bool { return sl.Family != member.request.Closed }
func (sl *slot) closed() bool                { return len(sl.users) == 0 }
func (sl *slot) hasUnmarked() bool           { return sl.unmarked != nil }

// leavesHolder reports that its address is to go to a better Node.
func (sl *slot) leavesHolder() bool {
	return sl.current != nil && sl.decision.Reason != "" && !sl.decision.NoBetterNode
}

// withdrawnFrom reports that the Node, which may be nil, must leave the statuses at once.
func (sl *slot) withdrawnFrom(n *Node) bool {
	return n != nil && slices.Contains(sl.decision.WithdrawFrom, n.Name)
}
