package placement

import (
	"cmp"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/service/port"
)

// takesPortsOn reports that the Slot has its ports on the Node, or is about to. kube-proxy acts on the
// status, so a Slot that has just changed to an external subnet still has them on a Node that its status lists.
func (s *slotState) takesPortsOn(node *nodeState) bool {
	arrives := s.On == node.Name || s.MovingTo == node.Name || (s.decision.Node == node.Name && !s.decision.TakesNoMore)
	return (arrives && s.NAT && !s.Leaving) || s.listedOn(node)
}

func (s *slotState) portsOn(node *nodeState) port.Set {
	if s.takesPortsOn(node) {
		return s.Ports
	}
	return nil
}

// rivals reports that the two may not have one port on one Node.
func (s *slotState) rivals(other *slotState) bool {
	return s.Family == other.Family && s.Owner != other.Owner
}

func (s *slotState) withdraw(conflict Conflict) {
	s.decision.WithdrawFrom = append(s.decision.WithdrawFrom, conflict.Node)
	s.decision.Conflict = conflict
}

// resolveConflicts withdraws Slots from the Node until no two have the same port.
func (node *nodeState) resolveConflicts() {
	contend := func(a, b *slotState) bool { return a.rivals(b) && !a.withdrawnFrom(node) && !b.withdrawnFrom(node) }
	// A Slot whose status has the port here keeps it. One that was edited to ask for it is withdrawn.
	for _, s := range slices.Backward(node.slots) {
		asked := s.portsOn(node).Without(s.Listed[node.Name])
		for _, other := range node.slots {
			if len(asked) == 0 || !contend(s, other) {
				continue
			}
			if taken := asked.Common(other.Listed[node.Name].Intersection(other.Ports)); taken != 0 {
				s.withdraw(Conflict{taken, other.Owner, node.Name})
			}
		}
	}
	// If that does not settle it, as with the statuses of Oxide's own CCM, which list no ports, the Slot
	// whose address is attached here wins, and then the older.
	ranked := slices.Clone(node.slots)
	slices.SortStableFunc(ranked, func(a, b *slotState) int { return cmp.Compare(bit(b.attachedTo(node)), bit(a.attachedTo(node))) })
	for i, s := range ranked {
		for _, winner := range ranked[:i] {
			if taken := s.portsOn(node).Common(winner.portsOn(node)); taken != 0 && contend(s, winner) {
				s.withdraw(Conflict{taken, winner.Owner, node.Name})
			}
		}
	}
}

// delayWinners makes a Slot that has won a port wait while the loser still has it in its status, or has
// a running move that is about to bring its clients there. Otherwise one Service would get the other's traffic.
func (node *nodeState) delayWinners() {
	for _, loser := range node.slots {
		if !loser.withdrawnFrom(node) {
			continue
		}
		held := loser.portsOn(node)
		if loser.MovingTo != node.Name {
			held = held.Intersection(loser.Listed[node.Name])
		}
		for _, s := range node.slots {
			if s.rivals(loser) && !s.withdrawnFrom(node) && held.Common(s.portsOn(node).Without(s.Listed[node.Name])) != 0 {
				s.decision.WaitForWithdrawal = true
			}
		}
	}
}
