package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/initialize/hook"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// freshFor is how old the reading may be that shows an instance running when a deadline releases its Node.
const freshFor = 30 * time.Second

// gateDecision is what all of a Node's gates say together.
type gateDecision struct {
	open bool
	// labels and taints are those that the hooks which said ready have asked for.
	labels map[string]string
	taints []corev1.Taint
}

// judgeGates brings the Progress at each gate up to date. The Node has its identity, and its instance is up.
func (s *Snapshot) judgeGates(r *record, result *Result, nodeLabels labels.Set, now time.Time) gateDecision {
	decision := gateDecision{open: true, labels: map[string]string{}}
	result.Hooks = map[string]Ask{}
	var deadlineReachedAt time.Time
	for i := 0; i < len(r.Gates); i++ { //nolint:intrange // The list can grow as we go.
		p := &r.Gates[i]
		if p.Outcome != "" {
			continue
		}
		gate := s.Config.NodeInit.Gate(p.Name)
		v := s.judge(gate, *r, *p, &decision)
		// The stored time is rounded down to the second, so one is added: a deadline must never come early.
		due := p.Since.Add(time.Duration(p.PausedSeconds+1)*time.Second + gate.Deadline)
		if v.atHook {
			ask := Ask{Pending: !v.open(), Failed: p.failed()}
			if gate.OnDeadline == config.Release && !p.failed() && s.Answers[gate.Name].At.Before(due) {
				// The hook has the last word before a deadline releases the Node.
				ask.By, v.mayTimeOut = due, false
			}
			result.Hooks[gate.Name] = ask
		}
		if !v.unanswered {
			p.update(v, now)
		}
		if v.open() {
			if len(decision.labels) > 0 {
				// A hook's labels may bring the Node under another gate, which must then be passed before they are applied.
				s.addMatchingGates(r, labels.Merge(nodeLabels, decision.labels), now)
			}
			continue
		}

		late := !now.Before(due)
		if !late {
			result.wakeBy(due)
		}
		// With onDeadline: release, the only wait that outlasts the deadline is that for a kubelet to come back.
		holdsPastDeadline := gate.OnDeadline == config.Hold || v.reason == reasons.WaitingForBoot
		// A failed Node has an alert of its own.
		overdue := late && p.Holds() && holdsPastDeadline && !p.failed()
		if overdue && !p.Overdue {
			result.ReachedDeadline = append(result.ReachedDeadline, gate.Name)
		}
		p.Overdue = overdue
		if late && gate.OnDeadline == config.Release && v.mayTimeOut && !p.failed() {
			deadlineReachedAt = latest(deadlineReachedAt, due)
		} else {
			decision.open = false
		}
	}
	if since := latest(deadlineReachedAt, now.Add(-freshFor)); decision.open && !deadlineReachedAt.IsZero() && !s.ReadAt.After(since) {
		decision.open, result.ReadAfter = false, now
	}
	return decision
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// verdict is one gate's view of a Node.
type verdict struct {
	// reason is why the gate is shut. It can be nil for one that is unanswered.
	reason  *reasons.Reason
	message string
	// atHook means that all that comes before the hook is met.
	atHook bool
	// unanswered means that the gate is shut, and that the hook has given no valid new answer.
	// The Progress on the Node then keeps the hook's last one.
	unanswered bool
	// mayTimeOut is false while the hook has yet to be asked, or the kubelet has yet to come back.
	mayTimeOut bool
}

func (v verdict) open() bool { return v.reason == nil && !v.unanswered }

func (p *Progress) update(v verdict, now time.Time) {
	if v.open() {
		p.Reason, p.Message, p.Overdue = "", "", false
		if p.OpenedAt.IsZero() {
			p.OpenedAt = stamp(now)
		}
		return
	}
	p.Reason, p.Message, p.OpenedAt = v.reason.Name, v.message, time.Time{}
}

// judge checks one gate: its taints, then its conditions, then its hook. If the hook says ready, its changes join the decision.
func (s *Snapshot) judge(gate *config.Gate, r record, last Progress, decision *gateDecision) verdict {
	v := s.prerequisites(gate, r, last)
	if gate.Hook.URL == nil {
		return v
	}
	if v.open() {
		v = s.hookVerdict(gate, r, last, decision)
	}
	// Only a valid answer takes a failure back.
	if last.failed() && (!v.atHook || v.reason == reasons.InitHookFailed) {
		v.unanswered = true
	}
	return v
}

func (s *Snapshot) prerequisites(gate *config.Gate, r record, last Progress) verdict {
	if gate.RecheckOnBoot && r.AwaitsBoot {
		return verdict{reason: reasons.WaitingForBoot, message: "Waiting for the kubelet to report the new boot"}
	}
	provisioners := provisionerTaints(s.Config.NodeInit, s.Node)
	if last.Undecided {
		return waitingFor(reasons.WaitingForTaints, "Waiting for the Node's provisioner to label it, and to remove this taint: ", provisioners)
	}
	waitFor := slices.Clone(gate.Taints.WaitFor)
	// Karpenter copies its start-up taints onto the Node when it labels it. Until then, that one is absent means nothing.
	if len(gate.Taints.Remove)+len(waitFor) > 0 && slices.Contains(provisioners, karpenterUnregistered) {
		waitFor = sets.List(sets.New(waitFor...).Insert(karpenterUnregistered))
	}
	if present := slices.DeleteFunc(waitFor, func(key string) bool { return !kube.HasTaint(s.Node, key) }); len(present) > 0 {
		return waitingFor(reasons.WaitingForTaints, "Waiting for their owners to remove these taints: ", present)
	}

	var unmet []string
	for _, want := range gate.Conditions {
		if c := s.findCondition(want.Type); c.Status != want.Status {
			unmet = append(unmet, want.String())
		} else if gate.RecheckOnBoot && r.StaleReports[c.Type] == timestampsOf(c) {
			unmet = append(unmet, want.String()+" (last reported before this boot)")
		}
	}
	if len(unmet) > 0 {
		return waitingFor(reasons.WaitingForConditions, "Waiting for these conditions: ", unmet)
	}
	return verdict{}
}

// findCondition ignores case. It returns the zero value if the Node has no such condition.
func (s *Snapshot) findCondition(conditionType string) corev1.NodeCondition {
	for _, c := range s.Node.Status.Conditions {
		if strings.EqualFold(string(c.Type), conditionType) {
			return c
		}
	}
	return corev1.NodeCondition{}
}

func waitingFor(reason *reasons.Reason, lead string, items []string) verdict {
	return verdict{reason: reason, message: kube.OneLine(lead+strings.Join(items, ", "), maxMessageRunes/2), mayTimeOut: true}
}

func (s *Snapshot) hookVerdict(gate *config.Gate, r record, last Progress, decision *gateDecision) verdict {
	answer, answered := s.Answers[gate.Name]
	if !answered || answer.Round != r.Round {
		// A new leader leaves the last answer on the Node until it has its own.
		keepLast := last.failed() || (s.recordedRound() == r.Round && (last.atHook() || !last.OpenedAt.IsZero()))
		return verdict{reason: reasons.WaitingForHook, message: "Waiting for the init hook", atHook: true, unanswered: keepLast}
	}
	if answer.Ready {
		answer.Err = decision.include(answer.Answer)
	}
	v := verdict{atHook: true, mayTimeOut: true}
	switch {
	case answer.Err != nil:
		v.reason, v.message = reasons.InitHookFailed, "The init hook failed: "+answer.Err.Error()
		if answer.Message != "" {
			v.message += ". It says: " + answer.Message
		}
	case answer.Failed:
		v.reason, v.message = reasons.InitFailed, "The init hook has failed the Node: "+cmp.Or(answer.Message, "it gives no reason")
	case !answer.Ready:
		v.reason, v.message = reasons.WaitingForHook, "The init hook says: "+cmp.Or(answer.Message, "not ready")
	}
	return v
}

func (s *Snapshot) recordedRound() int {
	r, _ := readRecord(s.Node)
	return r.Round
}

// include adds a hook's labels and taints to those of the other hooks, unless they contradict those.
func (d *gateDecision) include(answer hook.Answer) error {
	for _, key := range slices.Sorted(maps.Keys(answer.Labels)) {
		if value, given := d.labels[key]; given && value != answer.Labels[key] {
			return fmt.Errorf("another gate's hook gives its label %s another value", key)
		}
	}
	for _, taint := range answer.Taints {
		if slices.ContainsFunc(d.taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) && other.Value != taint.Value }) {
			return fmt.Errorf("another gate's hook gives its taint %s another value", taint.Key)
		}
	}
	maps.Copy(d.labels, answer.Labels)
	d.taints = append(d.taints, answer.Taints...)
	return nil
}
