package placement

import (
	"cmp"
	"maps"
	"slices"
)

// groupState is a Group while it is being placed.
type groupState struct {
	*Group
	decision *Decision
	// nodes are where it is already: attached, in its status, or as the target of a running move, in that order.
	nodes []string
}

func newGroupState(group *Group, decision *Decision) *groupState {
	g := &groupState{Group: group, decision: decision}
	for _, node := range slices.Concat(group.Attached, slices.Sorted(maps.Keys(group.StatusPorts)), []string{group.MovingTo}) {
		if node != "" && !slices.Contains(g.nodes, node) {
			g.nodes = append(g.nodes, node)
		}
	}
	return g
}

// portsOn returns the ports that the Group takes on a Node. kube-proxy acts on the status, so a Group
// that has just changed to an external subnet still takes them on a Node that its status lists.
func (g *groupState) portsOn(node string) []Port {
	if _, listed := g.StatusPorts[node]; listed || g.takesHolderPorts() {
		return g.Ports
	}
	return nil
}

func (g *groupState) withdrawnFrom(node string) bool {
	return slices.Contains(g.decision.WithdrawFrom, node)
}

func (g *groupState) withdraw(node string, conflict Port, winner string) {
	g.decision.WithdrawFrom = append(g.decision.WithdrawFrom, node)
	g.decision.ConflictPort, g.decision.ConflictsWith = conflict, winner
}

// resolveConflicts withdraws Groups from one Node until no two have the same port. They come oldest first.
func resolveConflicts(node string, groups []*groupState) {
	// A Group whose status has the port here keeps it. One that was edited to ask for it is withdrawn.
	for _, g := range slices.Backward(groups) {
		asked := slices.DeleteFunc(slices.Clone(g.portsOn(node)), func(p Port) bool { return slices.Contains(g.StatusPorts[node], p) })
		for _, other := range groups {
			if len(asked) == 0 || other == g || other.withdrawnFrom(node) || g.withdrawnFrom(node) {
				continue
			}
			kept := slices.DeleteFunc(slices.Clone(other.StatusPorts[node]), func(p Port) bool { return !slices.Contains(other.Ports, p) })
			if port, conflict := CommonPort(asked, kept); conflict {
				g.withdraw(node, port, other.ID)
			}
		}
	}
	// If that does not settle it, as with the statuses of Oxide's own CCM, which list no ports, the Group
	// whose address is attached here wins, and then the older.
	distance := func(g *groupState) int {
		if slices.Contains(g.Attached, node) {
			return 0
		}
		return 1
	}
	ranked := slices.SortedStableFunc(slices.Values(groups), func(a, b *groupState) int { return cmp.Compare(distance(a), distance(b)) })
	for i, g := range ranked {
		for _, winner := range ranked[:i] {
			if port, conflict := CommonPort(g.portsOn(node), winner.portsOn(node)); conflict && !winner.withdrawnFrom(node) && !g.withdrawnFrom(node) {
				g.withdraw(node, port, winner.ID)
			}
		}
	}
}

// delayWinners makes a Group that has won a port wait while the loser still has it in its status, or has
// a running move that is about to write it there. Otherwise both statuses would have the port at once.
func delayWinners(node string, groups []*groupState) {
	for _, loser := range groups {
		if !loser.withdrawnFrom(node) {
			continue
		}
		for _, port := range loser.portsOn(node) {
			if loser.MovingTo != node && !slices.Contains(loser.StatusPorts[node], port) {
				continue
			}
			for _, g := range groups {
				if !g.withdrawnFrom(node) && slices.Contains(g.portsOn(node), port) && !slices.Contains(g.StatusPorts[node], port) {
					g.decision.WaitForWithdrawal = true
				}
			}
		}
	}
}

// portUser returns another Group on the Node that has one of the ports. One that is
// being withdrawn counts too, since kube-proxy serves it until its status changes.
func (p *placer) portUser(g *groupState, node string, ports []Port) (Port, *groupState) {
	for _, other := range p.groupsOn[node] {
		if port, conflict := CommonPort(ports, other.portsOn(node)); conflict && other != g {
			return port, other
		}
	}
	return Port{}, nil
}
