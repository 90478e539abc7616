package placement

import (
	"hash/crc32"
	"slices"
	"time"
)

// After an outage of the control plane or the network, Nodes come back one by one. recoveryWait is how
// long the first of them are kept from the addresses of those that are still NotReady.
const recoveryWait = 30 * time.Second

// score ranks the Nodes that the hard rules leave. The lowest wins.
type score [12]int64

// gradeInScore is where a score has the Node's grade.
const gradeInScore = 1

// preferences scores a Node as if its grade were good. partner is the Owner's Slot of the other family, and may be nil.
func (s *slotState) preferences(node *nodeState, partner *slotState, partnersNode *nodeState, salt uint32) score {
	return score{
		bit(s.backsOffFrom(node) || node.LeaseLate || node.FailsChecks || node.NeverAnswered),
		int64(good),
		// A Node that is in the status already finishes a move that was begun.
		bit(!slices.Contains(s.nodes, node)),
		bit(node != partnersNode),
		bit(partner != nil && partner.Family&node.Families == 0),
		bit(node.Tainted),
		// Private addresses keep together, so that they leave the other Nodes to public ones.
		bit(s.Private && node.private&s.Family == 0),
		bit(node.RunsLeader),
		int64(len(node.slots)),
		int64(*node.slotsOnSled),
		// A rollout has finished with the Node that came last, so the address will not have to move again.
		-node.AvailableSince.Unix(),
		// A hash spreads ties.
		int64((node.hash ^ salt) * 0x9e3779b1),
	}
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// choice is the best Node and its grade, or else why there is none.
type choice struct {
	node     *nodeState
	grade    grade
	ruledOut []Cause
	retryAt  time.Time
}

// choose looks for a Node of a better grade than toBeat, to which the Slot may move now. holder may be nil.
func (p *placer) choose(s *slotState, holder *nodeState, toBeat grade) (chosen choice) {
	var partner *slotState
	var partnersNode *nodeState
	if i := slices.IndexFunc(s.kin, func(other *slotState) bool { return other.Family != s.Family && other.Index == s.Index }); i >= 0 {
		partner, partnersNode = s.kin[i], p.holderOf(s.kin[i])
	}
	var best score
	salt := crc32.ChecksumIEEE([]byte(s.Owner))
	for _, node := range p.all {
		// Judging costs far more than scoring, so a Node that could not win is not judged.
		if node == holder || (chosen.node != nil && best.beats(s.preferences(node, partner, partnersNode, salt))) {
			continue
		}
		v := p.judge(s, node)
		if v.grade < toBeat {
			v = v.and(p.whyNotNow(s, node, holder))
		}
		if v.grade >= toBeat {
			chosen.reject(s, v)
			continue
		}
		own := s.preferences(node, partner, partnersNode, salt)
		own[gradeInScore] = int64(v.grade)
		if chosen.node == nil || own.beats(best) || (own == best && node.Name < chosen.node.Name) {
			chosen.node, chosen.grade, best = node, v.grade, own
		}
	}
	return chosen
}

func (a *score) beats(b score) bool { return slices.Compare(a[:], b[:]) < 0 }

// whyNotNow says why a Node that could hold the address must not be given it now, if so. holder may be nil.
func (p *placer) whyNotNow(s *slotState, node, holder *nodeState) verdict {
	switch {
	case node.InTransition:
		return verdict{grade: unfit, reason: Unavailable}
	case s.withdrawnFrom(node):
		return verdict{grade: unfit, reason: PortConflict, port: s.decision.Conflict.Port, with: s.decision.Conflict.With}
	case holder == nil:
		return verdict{}
	case s.blemish.grade == sharesSled && node.Sled == "":
		// It may be on that sled too.
		return verdict{grade: unfit, reason: SharedSled}
	case s.MayOverload:
		return verdict{grade: unfit, reason: Overloaded}
	case s.backsOffFrom(node) && !holder.Fault.Dead(), node.beingFreed && !s.Dark:
		return verdict{grade: unfit, reason: Unavailable}
	case node.FailsChecks && !s.Dark:
		return verdict{grade: unfit, reason: FailsChecks}
	case node.LeaseLate && !holder.Fault.ProvedDead():
		return verdict{grade: unfit, reason: OutOfTouch}
	case node.Fault == NetworkUnavailable && !s.Dark:
		return verdict{grade: unfit, reason: NetworkUnavailable}
	}
	if until := p.recoveringUntil(node, holder); !until.IsZero() {
		return verdict{grade: unfit, reason: Recovering, until: new(until)}
	}
	return verdict{}
}

// recoveringUntil is for a Node that was out of touch along with a NotReady holder, and has just come back. It returns until
// when the holder is expected to follow, or the zero time. Any Node that was in touch throughout is a target at once.
func (p *placer) recoveringUntil(node, holder *nodeState) time.Time {
	backAt, failedAt := node.LeaseResumedAt, holder.ReadyChangedAt
	if node.CreatedAt.Before(failedAt) && node.ReadyChangedAt.After(failedAt) && node.ReadyChangedAt.After(backAt) {
		backAt = node.ReadyChangedAt
	}
	// The time of a transition is by the kubelet's clock, which may be ahead.
	if holder.Fault != NotReady || p.now.Sub(backAt).Abs() >= recoveryWait {
		return time.Time{}
	}
	return backAt.Add(recoveryWait)
}
