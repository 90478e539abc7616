package loadbalancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
)

// proxySyncTime covers kube-proxy's minimum sync period of one second.
const proxySyncTime = 1500 * time.Millisecond

// trouble is why, and since when, a claim has needed a move.
type trouble struct {
	reason placement.Reason
	since  time.Time
}

// memory is what one pass hands to the next about a claim. Losing it does no harm.
type memory struct {
	trouble trouble
	// heading is the target of the last move that was started.
	heading string
	// left is the holder that an unfinished move is from.
	left string
	// announced is the Node that has stood in the status as the target since announcedAt.
	announced   string
	announcedAt time.Time
}

// pass turns one world into jobs.
type pass struct {
	*Controller
	*world
	memories map[owner]*memory
	// emptying are the instances that an address is waiting to leave, and stuckOn those that refuse.
	emptying, stuckOn sets.Set[string]
	stuck             int
}

func acquireKey(o owner) jobKey    { return jobKey{verb: "acquire", owner: o} }
func moveKey(o owner) jobKey       { return jobKey{verb: "move", owner: o} }
func releaseKey(a *address) jobKey { return jobKey{verb: "release", subject: a.ID} }

// plan starts the jobs that the world calls for, and returns what it found.
func (ctl *Controller) plan(ctx context.Context, w *world) ([]*claim, []release) {
	p := &pass{Controller: ctl, world: w, memories: map[owner]*memory{}, emptying: sets.New[string](), stuckOn: sets.New[string]()}
	claims := w.claims()
	releases := w.survey(claims)
	for _, c := range claims {
		if p.memories[c.owner] = ctl.remembered[c.owner]; p.memories[c.owner] == nil {
			p.memories[c.owner] = &memory{}
		}
	}
	ctl.remembered = p.memories
	w.place(claims, p.recall, ctl.shuns.has)

	counts := map[serviceState]int{}
	for _, c := range claims {
		p.planClaim(ctx, c)
		counts[w.state(c)] += len(c.members)
	}
	for _, r := range releases {
		p.planRelease(ctx, r)
	}
	for _, h := range w.hosts.all {
		p.planFence(ctx, h)
	}
	countServices(counts)
	stuckAddresses.Set(float64(p.stuck))
	return claims, releases
}

// recall returns an owner's memory, with a heading only while its move runs.
func (p *pass) recall(o owner) memory {
	mem := *p.memories[o]
	if !p.jobs.running(moveKey(o)) {
		mem.heading = ""
	}
	return mem
}

func (p *pass) planClaim(ctx context.Context, c *claim) {
	if c.awaitsFinalizer {
		p.planFinalizer(ctx, c)
	}
	var acquireErr error
	if len(c.needs) > 0 {
		acquireErr = p.jobs.want(ctx, acquireKey(c.owner), fmt.Sprint(c.needs), func(ctx context.Context) error { return p.meetAll(ctx, c) })
		p.complain(c.members, acquireErr)
	}
	if p.withdraw(ctx, c) {
		return
	}
	// A first address waits for its twin of the other family, since the holder must suit both.
	awaited := acquireErr == nil && (len(c.needs) > 0 || p.jobs.running(acquireKey(c.owner)))
	switch {
	case c.takingOver, c.decision.WaitForWithdrawal, awaited && !c.inUse(), slices.ContainsFunc(c.held, func(a *address) bool { return p.jobs.running(releaseKey(a)) }):
	case len(c.held) > 0:
		if m := p.move(c); len(m.leaving)+len(m.arriving) > 0 || !c.mayRegain(acquireErr) {
			p.planMove(ctx, m)
		}
	case len(c.contested) == 0 && !c.mayRegain(acquireErr):
		for _, member := range c.members {
			p.rewrite(ctx, member, p.leftover(member))
		}
	}
}

// withdraw takes evicted Nodes out of the statuses. It runs beside any move and
// calls only Kubernetes, so that nothing at Oxide can prolong a port clash.
func (p *pass) withdraw(ctx context.Context, c *claim) (busy bool) {
	for _, member := range c.members {
		busy = p.rewrite(ctx, member, p.withdrawn(member, c.decision.WithdrawFrom)) || busy
	}
	return busy
}

func (p *pass) rewrite(ctx context.Context, s *service, entries ingress) (needed bool) {
	if hasStatus(s.Service, entries) {
		return false
	}
	err := p.jobs.want(ctx, jobKey{verb: "status", owner: ownerOf(s.Service)}, s.ResourceVersion, func(ctx context.Context) error {
		_, err := p.statuses.write(ctx, s.Service, entries)
		return err
	})
	p.complain([]*service{s}, err)
	return true
}

func (p *pass) planMove(ctx context.Context, m *move) {
	key, mem := moveKey(m.owner), p.memories[m.owner]
	for _, a := range m.leaving {
		p.emptying.Insert(a.InstanceID)
	}
	if p.jobs.running(key) {
		p.complain(m.members, p.jobs.keep(key))
		return
	}
	if m.done() {
		*mem = memory{}
		return
	}
	if reason := p.cause(m); mem.trouble.reason == "" || reason.Dead() && !mem.trouble.reason.Dead() {
		mem.trouble = trouble{reason, time.Now()}
	}
	cause := mem.trouble
	_, wasStuck := errors.AsType[stuckError](p.jobs.keep(key))
	mv := p.newMover(m, cause)
	if mem.left == m.decision.Node {
		// A return is as urgent as a move, but is not reported as one.
		cause = trouble{}
	}
	run := func(ctx context.Context) error { return mv.apply(ctx, cause, wasStuck) }
	switch {
	case !m.planned:
	case !m.published(true):
		run, mem.announced = mv.announce, ""
	default:
		if mem.announced != m.decision.Node {
			mem.announced, mem.announcedAt = m.decision.Node, time.Now()
		}
		if due := mem.announcedAt.Add(proxySyncTime); time.Now().Before(due) {
			p.jobs.wakeAt(due)
			return
		}
	}
	mem.heading, mem.left = m.decision.Node, cmp.Or(mem.left, m.origin())
	err := p.jobs.want(ctx, key, m.intent(), run)
	p.complain(m.members, err)
}

// cause returns why the addresses move, or "" if they are only being put to work.
func (p *pass) cause(m *move) placement.Reason {
	switch {
	case len(m.arriving) == 0:
		return ""
	case m.decision.Reason != "" && !m.decision.NoBetterNode:
		return m.decision.Reason
	case slices.ContainsFunc(m.leaving, func(a *address) bool { return p.inv.Get(a.InstanceID) == nil }):
		// No status names a subnet's holder, so placement cannot tell that it was deleted.
		return placement.InstanceDown
	case len(m.leaving) > 0:
		return placement.Drift
	}
	return ""
}

func (p *pass) planRelease(ctx context.Context, r release) {
	key := releaseKey(r.address)
	p.emptying.Insert(r.address.InstanceID)
	if !r.outgrown && (p.jobs.running(moveKey(r.owner)) || p.jobs.running(acquireKey(r.owner))) {
		return
	}
	intent := r.address.InstanceID + r.address.Description
	if h := p.holderOf(r.address); h != nil {
		intent += string(h.instance.RunState)
	}
	err := p.jobs.want(ctx, key, intent, func(ctx context.Context) error { return p.release(ctx, r) })
	p.complain(r.mourners, err)
}

func (p *pass) planFence(ctx context.Context, h *host) {
	if h.instance == nil {
		return
	}
	var run func(context.Context, *host) error
	switch state := h.instance.RunState; {
	case state == oxide.InstanceStateFailed && p.cfg.FenceFailedHolder && p.stuckOn.Has(h.instance.Id):
		run = p.fence
	case h.node.Annotations[RestartAnnotation] == "", state == oxide.InstanceStateFailed, state == oxide.InstanceStateStopping,
		state == oxide.InstanceStateStopped && p.emptying.Has(h.instance.Id):
		return
	default:
		run = p.unfence
	}
	err := p.jobs.want(ctx, jobKey{verb: "fence", subject: h.node.Name}, string(h.instance.RunState), func(ctx context.Context) error { return run(ctx, h) })
	if err != nil {
		p.events.Standing(h.node, kube.Warningf("FenceFailed", "This is retried; check the token's role: %v", err))
	}
}

// complain puts a job's last error on the Services that it concerns.
func (p *pass) complain(services []*service, err error) {
	if err == nil {
		return
	}
	if stuck, ok := errors.AsType[stuckError](err); ok {
		p.stuck++
		p.stuckOn.Insert(stuck.instanceID)
	}
	warning, ok := errors.AsType[kube.Warning](err)
	if !ok {
		warning = kube.Warningf("SyncFailed", "This is retried; if it lasts, check the token's role and the network: %v", err)
	}
	for _, s := range services {
		s.warnings = append(s.warnings, warning)
	}
}
