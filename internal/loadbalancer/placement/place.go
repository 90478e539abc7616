package placement

import (
	"cmp"
	"hash/crc32"
	"slices"
)

type placer struct {
	all   []Node
	nodes map[string]*Node
	// groupsOn has, for each Node, the Groups that are there already, oldest first, and then those sent there by this placement.
	groupsOn map[string][]*groupState
	// taken is the room on each Node that this placement has given out.
	taken map[string]room
}

type room struct{ nat, routed int }

// Place returns a Decision for each Group. Groups come oldest first.
func Place(nodes []Node, groups []Group, reserved func(Port) bool) []Decision {
	p := &placer{all: nodes, nodes: make(map[string]*Node, len(nodes)), groupsOn: map[string][]*groupState{}, taken: map[string]room{}}
	for i := range nodes {
		p.nodes[nodes[i].Name] = &nodes[i]
	}
	decisions := make([]Decision, len(groups))
	var open []*groupState
	for i := range groups {
		g := newGroupState(&groups[i], &decisions[i])
		for _, node := range g.nodes {
			if p.wrongMachine(node) {
				// Even if the address has nowhere to go, it must not lead to a stranger's VM.
				g.decision.WithdrawFrom = append(g.decision.WithdrawFrom, node)
			} else {
				p.groupsOn[node] = append(p.groupsOn[node], g)
			}
		}
		if r := slices.IndexFunc(g.Ports, reserved); r >= 0 && g.takesHolderPorts() {
			decisions[i] = Decision{Reason: PortReserved, NoBetterNode: true, WithdrawFrom: g.nodes, ConflictPort: g.Ports[r]}
		} else if len(g.Addresses) > 0 {
			open = append(open, g)
		}
	}
	for node, groups := range p.groupsOn {
		resolveConflicts(node, groups)
		delayWinners(node, groups)
	}
	// Ports and room go first to moves that are running, then to Groups that have a Node, and last to new ones.
	urgency := func(g *groupState) int {
		switch {
		case g.MovingTo != "":
			return 0
		case len(g.nodes) > 0:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(open, func(a, b *groupState) int { return cmp.Compare(urgency(a), urgency(b)) })
	for _, g := range open {
		p.decide(g)
		p.reserve(g)
	}
	for i := range decisions {
		slices.Sort(decisions[i].WithdrawFrom)
	}
	return decisions
}

func (p *placer) wrongMachine(name string) bool {
	return p.nodes[name] != nil && p.nodes[name].Fault == WrongMachine
}

// decide keeps the Group on its holder if that is good, and otherwise looks for a better Node.
func (p *placer) decide(g *groupState) {
	d := g.decision
	if g.MovingTo != "" && !g.withdrawnFrom(g.MovingTo) {
		d.Node = g.MovingTo
		return
	}
	holder, holderGrade, reason := p.best(g, g.Attached)
	listed, listedGrade, listedReason := p.best(g, slices.DeleteFunc(slices.Clone(g.nodes), func(node string) bool {
		_, listed := g.StatusPorts[node]
		return !listed
	}))
	_, holderListed := g.StatusPorts[holder]
	switch {
	case holder == "" && listed != "":
		reason = cmp.Or(listedReason, Drift)
	case holder == "" && slices.ContainsFunc(d.WithdrawFrom, p.wrongMachine):
		reason = WrongMachine
	case holder == "" && len(d.WithdrawFrom) > 0:
		reason = PortConflict
	case holder != "" && !holderListed && listed != "" && listedGrade == good:
		// Moved by hand: put it back where kube-proxy expects it.
		if nodeGrade, _ := p.gradeAsTarget(g, p.nodes[listed], p.nodes[holder]); nodeGrade == good {
			d.Node, d.Reason = listed, Drift
			return
		}
	}
	d.Node, d.Reason = holder, reason
	if holder != "" && holderGrade == good {
		return
	}
	better := p.choose(g, holder, holderGrade)
	if why := p.reasonToReturn(g); why != "" && holder == "" && (better == "" || p.nodes[better].AttachBackoff) {
		d.Node, d.Reason, d.NoBetterNode = g.MovingFrom, why, true
		if better != "" {
			d.RuledOut = []Reason{Unavailable}
		}
		return
	}
	if better != "" {
		d.Node, d.RuledOut = better, nil
		return
	}
	d.NoBetterNode = true
}

// reasonToReturn covers a move whose target refused the addresses after they were detached. If the Node
// that they left is alive and can take them back, it returns why they left it; otherwise "".
func (p *placer) reasonToReturn(g *groupState) Reason {
	node := p.nodes[g.MovingFrom]
	if node == nil || node.InTransition || node.AttachBackoff || g.withdrawnFrom(g.MovingFrom) || p.attachRefusal(g, node) != "" {
		return ""
	}
	_, other := p.portUser(g, g.MovingFrom, g.portsOn(g.MovingFrom))
	if nodeGrade, why := p.gradeAsHolder(g, node); nodeGrade == unfit && other == nil {
		return why
	}
	return ""
}

// best returns the best of the named Nodes, leaving out those from which the Group is withdrawn.
func (p *placer) best(g *groupState, names []string) (name string, nodeGrade grade, reason Reason) {
	nodeGrade = dead
	for _, candidate := range names {
		if node := p.nodes[candidate]; node != nil && !g.withdrawnFrom(candidate) {
			if candidateGrade, why := p.gradeAsHolder(g, node); name == "" || candidateGrade < nodeGrade {
				name, nodeGrade, reason = candidate, candidateGrade, why
			}
		}
	}
	return name, nodeGrade, reason
}

// choose returns the best destination that beats the holder, and notes what ruled others out.
func (p *placer) choose(g *groupState, holder string, holderGrade grade) (chosen string) {
	from, toBeat := p.nodes[holder], min(holderGrade, unfit)
	var best [5]uint32
	salt := crc32.ChecksumIEEE([]byte(g.ID))
	for i := range p.all {
		node := &p.all[i]
		if node.Name == holder {
			continue
		}
		nodeGrade, reason := p.gradeAsTarget(g, node, from)
		if nodeGrade >= toBeat {
			if reason != "" && !slices.Contains(g.decision.RuledOut, reason) {
				g.decision.RuledOut = append(g.decision.RuledOut, reason)
			}
			continue
		}
		// The lowest score wins. In order of weight: no recent trouble, the better grade, a Node that is in
		// the status already (which finishes a move that was begun), the fewest Groups, and a hash to spread ties.
		score := [...]uint32{
			bit(node.AttachBackoff || node.LeaseOverdue), uint32(nodeGrade), bit(!slices.Contains(g.nodes, node.Name)), uint32(len(p.groupsOn[node.Name])),
			(crc32.ChecksumIEEE([]byte(node.Name)) ^ salt) * 0x9e3779b1,
		}
		if order := slices.Compare(score[:], best[:]); chosen == "" || order < 0 || (order == 0 && node.Name < chosen) {
			chosen, best = node.Name, score
		}
	}
	slices.Sort(g.decision.RuledOut)
	return chosen
}

// reserve keeps the ports and room of a decided Group from those that are decided after it.
func (p *placer) reserve(g *groupState) {
	node := g.decision.Node
	if node == "" {
		return
	}
	if !slices.Contains(g.nodes, node) {
		p.groupsOn[node] = append(p.groupsOn[node], g)
	}
	nat, routed := g.roomNeeded(node)
	p.taken[node] = room{p.taken[node].nat + nat, p.taken[node].routed + routed}
}

func bit(b bool) uint32 {
	if b {
		return 1
	}
	return 0
}
