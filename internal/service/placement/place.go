package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

type placer struct {
	now time.Time
	// all are the possible holders. byName also has any other Node that a Slot names.
	all         []*nodeState
	byName      map[string]*nodeState
	slotsOnSled map[string]*int
}

// Ports and room go to Slots in this order.
const (
	moving = iota
	placed
	stuck
	unplaced
	unallocated
	failing
)

func (s *slotState) turn() int {
	switch {
	case s.Failing:
		return failing
	case s.Unallocated:
		return unallocated
	case s.MovingTo != "":
		return moving
	case s.Stuck:
		return stuck
	case len(s.nodes) > 0 || s.Published:
		return placed
	}
	return unplaced
}

// Place returns a Decision for each Slot. Slots come oldest first.
func Place(nodes []Node, slots []Slot, now time.Time) []Decision {
	p := &placer{now: now, byName: make(map[string]*nodeState, len(nodes)), slotsOnSled: map[string]*int{}}
	for _, node := range nodes {
		p.all = append(p.all, p.addNode(node))
	}
	states, byOwner := make([]slotState, len(slots)), make(map[string][]*slotState, len(slots))
	var turns [failing + 1][]*slotState
	for i := range slots {
		s := &states[i]
		s.Slot, s.age = slots[i], i
		p.addSlot(s)
		if s.takesReservedPort() {
			s.decision.Reason, s.decision.NoBetterNode, s.decision.Conflict.Port = PortReserved, true, s.ReservedPort
		} else if !s.Leaving {
			turns[s.turn()], byOwner[s.Owner] = append(turns[s.turn()], s), append(byOwner[s.Owner], s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.byName)) {
		p.byName[name].resolveConflicts()
		p.byName[name].delayWinners()
	}
	for i := range states {
		states[i].kin = byOwner[states[i].Owner]
		p.noteWhatHolderHas(&states[i])
	}

	for _, turn := range turns[:failing] {
		for _, s := range turn {
			p.decide(s)
		}
		for _, s := range turn {
			if s.Dark && s.decision.NoBetterNode {
				p.makeRoom(s)
			}
		}
	}
	for _, s := range turns[placed] {
		p.improve(s)
	}
	// What a failing Slot is given may never be used, so it must cost no other its standby.
	p.findStandbys(states)
	for _, s := range turns[failing] {
		p.decide(s)
	}

	decisions := make([]Decision, len(slots))
	for i := range states {
		decisions[i] = states[i].decision
	}
	return decisions
}

// decide keeps the Slot on its holder if that is good, and otherwise looks for a better Node.
func (p *placer) decide(s *slotState) {
	d := &s.decision
	if target := p.byName[s.MovingTo]; target != nil && !s.withdrawnFrom(target) {
		s.assign(target)
		return
	}
	holder, held := p.best(s, s.attachedTo)
	if holder == nil {
		holder, held = p.formerHolder(s)
	} else if listed := p.driftedFrom(s, holder); listed != nil {
		d.Reason = Drift
		s.assign(listed)
		return
	}
	if held.grade < draining {
		s.blemish = held
		s.assign(holder)
		return
	}
	if held.port != 0 {
		d.Conflict = Conflict{held.port, held.with, holder.Name}
	}
	d.Reason = held.reason
	found := p.choose(s, holder, min(held.grade, unfit))
	if found.node == nil {
		d.NoBetterNode, d.RuledOut, d.RetryAt = true, found.ruledOut, found.retryAt
		p.stay(s, holder)
		return
	}
	if found.grade&clashes != 0 && held.grade < unfit {
		// The clash goes with it, so that is not why it moves.
		d.Reason = cmp.Or(holder.Fault, held.reason)
	}
	s.assign(found.node)
}

// improve moves a Slot off a holder that is only less than ideal. It comes late, so as to take no Node that another Slot needs.
func (p *placer) improve(s *slotState) {
	if s.blemish.grade == good || s.decision.Reason != "" || s.decision.Node == "" {
		return
	}
	if found := p.choose(s, p.byName[s.decision.Node], s.blemish.grade); found.node != nil {
		s.decision.Reason = s.blemish.reason
		s.assign(found.node)
	}
}

// stay leaves the Slot on its poor holder, or with none.
func (p *placer) stay(s *slotState, holder *nodeState) {
	switch d := &s.decision; {
	case holder != nil:
		d.TakesNoMore = s.On != holder.Name && !s.canTake(holder)
		s.assign(holder)
	case s.Endpoints != nil && s.Endpoints.Len() == 0:
		found := p.choose(s.withoutEndpoints(), nil, unfit)
		d.LacksOnlyEndpoint = found.node != nil
		if found.node == nil {
			// A pod would not help, so say what would.
			d.RuledOut = found.ruledOut
		}
	}
}

// best returns the best of some of the Slot's Nodes, or nil. It leaves out those from which the Slot is withdrawn.
func (p *placer) best(s *slotState, include func(*nodeState) bool) (best *nodeState, bestVerdict verdict) {
	for _, node := range s.nodes {
		if !include(node) || s.withdrawnFrom(node) {
			continue
		}
		if v := p.judge(s, node); best == nil || v.grade < bestVerdict.grade {
			best, bestVerdict = node, v
		}
	}
	return best, bestVerdict
}

// driftedFrom returns the Node where kube-proxy expects an address that was moved by hand, if it may go back there.
func (p *placer) driftedFrom(s *slotState, holder *nodeState) *nodeState {
	if s.listedOn(holder) {
		return nil
	}
	if listed, v := p.best(s, s.listedOn); listed != nil && v.grade < draining && p.whyNotNow(s, listed, holder).reason == "" {
		return listed
	}
	return nil
}

// formerHolder is for a detached address, as when the target of its move died or refused it. A Node that it has left, and that is unfit but
// would serve it, counts as its holder still. After a restart only the status knows that Node. Without one, the verdict says what happened.
func (p *placer) formerHolder(s *slotState) (*nodeState, verdict) {
	for _, node := range append([]*nodeState{p.byName[s.MovingFrom]}, s.nodes...) {
		if node == nil || node.InTransition || s.backsOffFrom(node) || s.withdrawnFrom(node) || s.lacksEndpointOn(node.Name) {
			continue
		}
		// A new address has left no Node, though it may have come by the listing of a sibling's.
		if v := s.judgeAlone(node); v.grade == unfit && s.canTake(node) && (s.Shown || node.Name == s.MovingFrom) {
			return node, v
		}
	}
	lost := verdict{grade: dead}
	switch listed, v := p.best(s, s.listedOn); {
	case listed != nil:
		lost.reason = cmp.Or(v.reason, Drift)
	case s.decision.Conflict.Port != 0:
		lost.reason = PortConflict
	case len(s.decision.WithdrawFrom) > 0:
		lost.reason = WrongMachine
	}
	return nil, lost
}
