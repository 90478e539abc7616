package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/placement"
)

// proxySyncTime is the pause in a planned move. It covers kube-proxy's minimum sync period of one second.
const proxySyncTime = 1500 * time.Millisecond

// Move brings one address to its holder. It calls only Oxide, and the statuses follow by themselves. The detach
// and the attach are one Action: as two, the address would be down for longer, and a later pass could cancel the second.
type Move struct {
	address.Move
	Owner ownership.Owner
	Slot  SlotKey
	// Node is the Target's, or "" when the address is only detached.
	Node string
	// Services get an event once the address is attached.
	Services []*corev1.Service
	// Cause is the zero value if the address is attached for the first time.
	Cause Cause
	// Why is for the event of a move. It is empty if this is none, as when the address returns to the Node that it left.
	Why string

	intent string
}

// Cause is why, and since when, an address has needed a move.
type Cause struct {
	Reason placement.Reason
	Since  time.Time
}

func (m Move) Job() JobKey { return JobKey{Kind: MoveJob, Owner: m.Owner, Slot: m.Slot} }

func (m Move) Intent() string { return m.intent }

// targetOf returns the Node to which the slot's address is to be attached, or nil.
// A holder that is kept only because no other Node will do may be unable to take more.
func (c *cluster) targetOf(sl *slot) *Node {
	n := c.nodes.byName[sl.decision.Node]
	if sl.current == nil || n == nil || n.Instance == nil || n.holds(sl.current) || sl.decision.TakesNoMore {
		return nil
	}
	return n
}

// detaches reports that the slot's address is to leave the instance that has it. On a Node where another Service has
// its port, the address would lead its clients to that Service. So it is detached from there even if it has nowhere to go.
func (c *cluster) detaches(sl *slot) bool {
	return sl.current != nil && isAttached(sl.current) && (c.targetOf(sl) != nil || sl.closed() || sl.withdrawnFrom(c.holderOf(sl.current)))
}

// isPlanned reports that the slot's address is to leave a holder that still serves it.
func (c *cluster) isPlanned(sl *slot) bool {
	holder := c.holderOf(sl.current)
	serves := holder != nil && !holder.fault.Dead() && !sl.withdrawnFrom(holder)
	return serves && c.targetOf(sl) != nil && sl.decision.Reason != placement.Drift
}

// busy reports that a job may be calling Oxide about the slot's address, so that the cache does not show where that will end up.
// Besides a move, that may be the release of an address whose Service came back, or the marking of one that it takes up again.
func (s *scheduler) busy(sl *slot) bool {
	a := sl.current
	return a != nil && (s.Jobs[sl.job(MoveJob)].Running || s.Jobs[releaseKey(a)].Running ||
		(!isAttached(a) && s.running(Acquire{Owner: sl.group.owner, Step: SetMark{Address: a}}.Job())))
}

// trackMove remembers that the slot needs a move, and why, and which Node the statuses are to list ahead of it. Or it forgets that.
func (s *scheduler) trackMove(sl *slot) {
	key, target := sl.job(MoveJob), s.targetOf(sl)
	if s.busy(sl) {
		return
	}
	progress := s.memory.moves[key]
	if target == nil && !s.detaches(sl) {
		if progress.cause.Reason == placement.ProbeFailed && progress.from != sl.decision.Node {
			s.memory.escapes[progress.addressID] = escape{progress.from, s.now}
		}
		delete(s.memory.moves, key)
		return
	}
	progress.addressID = sl.current.ID
	// The first cause is the one reported, unless the holder has died since: that is when the outage began.
	if reason := s.reasonFor(sl); progress.cause.Reason == "" || (reason.Dead() && !progress.cause.Reason.Dead()) {
		progress.cause = Cause{reason, s.now}
	}
	announced := ""
	if target != nil && s.announcesTarget(sl) {
		announced = target.Name
	}
	if progress.announced != announced {
		progress.announced, progress.announcedAt = announced, time.Time{}
	}
	s.memory.moves[key] = progress
}

// announcesTarget reports that the statuses list the target of the slot's move ahead of it. They stop once the address is stuck on
// a dead holder, or has been refused: that may last, and it must not hold its ports on one Node after another meanwhile.
func (c *cluster) announcesTarget(sl *slot) bool {
	var lastErr error
	if job := c.Jobs[sl.job(MoveJob)]; job.Intent == c.intentOf(sl) {
		lastErr = job.Err
	}
	if !isAttached(sl.current) {
		return lastErr == nil && sl.group.publishes(sl.current)
	}
	return !isStuck(lastErr) || c.isPlanned(sl)
}

func isStuck(err error) bool { return errors.As(err, &address.StuckError{}) }

// scheduleMove starts the slot's move once it is due. unwritten counts the members whose status has yet to change.
//
// No address is detached until one status lists its target, which proves that Kubernetes can follow. A planned move
// waits for all of them, and then for kube-proxy, the firewall and, if it gets traffic, its siblings' moves.
func (s *scheduler) scheduleMove(sl *slot, unwritten int) {
	key, members := sl.job(MoveJob), sl.group.members
	if s.detaches(sl) {
		s.departures.From = append(s.departures.From, sl.current.InstanceID)
	}
	if job := s.Jobs[key]; job.Running && sl.current != nil {
		s.reportError(s.hungCall(sl.current, job.Err), members...)
	}
	progress, needed := s.memory.moves[key]
	if !needed || s.busy(sl) {
		return
	}
	s.kept.Insert(key)
	defer func() { s.memory.moves[key] = progress }()
	switch {
	case s.isPlanned(sl):
		if progress.announcedAt.IsZero() && unwritten > 0 {
			return
		}
		progress.announcedAt = cmp.Or(progress.announcedAt, s.now)
		if due := progress.announcedAt.Add(proxySyncTime); s.now.Before(due) {
			s.wakeBy(due)
			return
		}
		getsTraffic := slices.ContainsFunc(sl.users, func(user *service) bool { return s.canDeliver(sl.current, user) })
		if s.awaitsFirewall(sl) || (getsTraffic && sl.anySibling(s.isMidMove)) {
			return
		}
	case s.detaches(sl) && progress.announced != "" && unwritten == len(members):
		return
	}
	if s.awaitsProbeOfTarget(sl, progress.cause) {
		return
	}
	move := s.moveFor(sl, progress)
	progress.from = cmp.Or(progress.from, s.originOf(sl))
	s.reportError(s.want(move), members...)
}

// isMidMove reports that the slot's address is, or is about to be, between two Nodes.
// One that is stuck on its holder, or hangs on a dead one, may never arrive, so it holds up no sibling.
func (s *scheduler) isMidMove(sl *slot) bool {
	key := sl.job(MoveJob)
	progress, needed := s.memory.moves[key]
	if !needed {
		return false
	}
	hangs := progress.cause.Reason.Dead() && s.Calls.Hung(sl.current, s.now) != nil
	return !isAttached(sl.current) || (s.running(key) && !isStuck(s.Jobs[key].Err) && !hangs)
}

func (s *scheduler) moveFor(sl *slot, progress moveMemory) Move {
	a := sl.current
	m := Move{Owner: sl.group.owner, Slot: sl.SlotKey, Cause: progress.cause, intent: s.intentOf(sl)}
	m.Address, m.Planned = a, s.isPlanned(sl)
	if target := s.targetOf(sl); target != nil {
		m.Target, m.Node, m.Private = target.Instance, target.Name, s.mustStayPrivate(a)
	}
	if progress.from != m.Node {
		m.Why = whyItMoves(m.Cause.Reason)
	}
	for _, user := range sl.users {
		// A new Service that is about to be Served needs no event: its condition names its holder.
		if user.hasPublishedAddress() || len(s.warnings[user.UID]) > 0 {
			m.Services = append(m.Services, user.Service)
		}
	}
	return m
}

// intentOf leaves the target out: if every Node refused the address, each new target would skip the back-off, in a tight loop.
func (c *cluster) intentOf(sl *slot) string {
	intent := fmt.Sprint(sl.current.ID, "@", sl.current.InstanceID, c.targetOf(sl) == nil, c.isPlanned(sl))
	if holder := c.holderOf(sl.current); holder != nil {
		intent += fmt.Sprint(holder.Instance.RunState, holder.fault)
	}
	return intent
}

// originOf returns the Node that the slot's move is from. After a detach, only the status may still know it.
func (c *cluster) originOf(sl *slot) string {
	if holder := c.holderOf(sl.current); holder != nil {
		return holder.Name
	}
	for _, node := range slices.Sorted(maps.Keys(sl.listed)) {
		if node != sl.decision.Node {
			return node
		}
	}
	return ""
}

// reasonFor returns why the slot's address moves, or "" if it is attached for the first time, or not at all.
func (c *cluster) reasonFor(sl *slot) placement.Reason {
	switch {
	case c.targetOf(sl) == nil:
		return ""
	case sl.leavesHolder():
		return sl.decision.Reason
	case c.DeletedInstances.Has(sl.current.InstanceID):
		// No status names a subnet's holder, so placement cannot tell that it was deleted.
		return placement.InstanceDown
	case isAttached(sl.current):
		return placement.Drift
	}
	return ""
}
