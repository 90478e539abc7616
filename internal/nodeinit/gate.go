package nodeinit

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// The reasons of the OxideInitialized condition.
var (
	reasonNoInstance = reasons.NoInstanceMatches.Name
	reasonNodeIP     = reasons.NodeIPInvalid.Name
	reasonTaints     = reasons.WaitingForTaints.Name
	reasonConditions = reasons.WaitingForConditions.Name
	reasonHook       = reasons.WaitingForHook.Name

	reasonInitialized = reasons.Initialized.Name
	reasonDeadline    = reasons.DeadlineExceeded.Name
)

// karpenterUnregistered goes when Karpenter copies its start-up taints onto the
// Node, which would bring back any that we had removed before then.
const karpenterUnregistered = "karpenter.sh/unregistered"

// verdict is the gate's view of one Node.
type verdict struct {
	reason, message string
}

var (
	opened          = verdict{reason: reasonInitialized}
	untaintedByHand = verdict{reasonInitialized, "Someone else removed the uninitialized taint before the gate opened"}
)

func (v verdict) open() bool {
	return v.reason == reasonInitialized || v.reason == reasonDeadline
}

// timed reports whether the deadline runs. It never frees a Node that lacks its identity.
func (v verdict) timed() bool {
	return v.reason == reasonTaints || v.reason == reasonConditions || v.reason == reasonHook
}

func hasGate(cfg config.NodeInit) bool {
	return cfg.Hook.URL != nil || len(cfg.Conditions)+len(cfg.Taints.WaitFor)+len(cfg.Taints.Remove)+len(cfg.Taints.Add) > 0
}

// selected reports whether the gate applies, by the labels that the Node will have.
func selected(cfg config.NodeInit, node *corev1.Node, edits kube.Edits) bool {
	if cfg.Selector.Empty() {
		return true
	}
	set := labels.Set{}
	maps.Copy(set, node.Labels)
	for key, value := range edits {
		if delete(set, key); value != nil {
			set[key] = *value
		}
	}
	return cfg.Selector.Matches(set)
}

// prerequisites checks what must hold before the hook is asked.
func prerequisites(cfg config.NodeInit, node *corev1.Node) verdict {
	taints := slices.Clone(cfg.Taints.WaitFor)
	if len(cfg.Taints.Remove) > 0 && !slices.Contains(slices.Concat(taints, cfg.Taints.Remove), karpenterUnregistered) {
		taints = append(taints, karpenterUnregistered)
	}
	taints = slices.DeleteFunc(taints, func(key string) bool { return !kube.HasTaint(node, key) })
	if len(taints) > 0 {
		return verdict{reasonTaints, "Waiting for their owners to remove these taints: " + strings.Join(taints, ", ")}
	}
	conditions := slices.DeleteFunc(slices.Clone(cfg.Conditions), func(name string) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return strings.EqualFold(string(c.Type), name) && c.Status == corev1.ConditionTrue
		})
	})
	if len(conditions) > 0 {
		return verdict{reasonConditions, "Waiting for these conditions to be True: " + strings.Join(conditions, ", ")}
	}
	return opened
}

// releaseTaints returns the Node's taints after remove and add, or nil if that changes nothing.
func releaseTaints(cfg config.Taints, node *corev1.Node) []corev1.Taint {
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return slices.Contains(cfg.Remove, taint.Key) })
	changed := len(taints) != len(node.Spec.Taints)
	for _, taint := range cfg.Add {
		if !slices.ContainsFunc(taints, func(have corev1.Taint) bool { return have.MatchTaint(&taint) }) {
			taints, changed = append(taints, taint), true
		}
	}
	if !changed {
		return nil
	}
	return taints
}

// lastCondition returns our condition, unless it came along with a copy of a released Node.
func lastCondition(node *corev1.Node) corev1.NodeCondition {
	if node.Annotations[instances.ReleasedAnnotation] != "" && !instances.Released(node) {
		return corev1.NodeCondition{}
	}
	return kube.Condition(node, config.InitializedCondition)
}

// deadline returns when a Node that waits at the gate has waited too long. It
// is kept in the condition, so a new leader does not start the clock again.
func deadline(cfg config.NodeInit, node *corev1.Node, now time.Time) time.Time {
	last := lastCondition(node)
	switch {
	case last.Reason == reasonDeadline:
		return time.Time{}
	case (verdict{reason: last.Reason}).timed():
		// The stored time is cut to the second, and early is worse than late.
		return last.LastTransitionTime.Add(time.Second + cfg.Deadline)
	}
	return now.Add(cfg.Deadline)
}

// condition returns the condition that states the verdict, or nil if the Node has it already.
func (v verdict) condition(node *corev1.Node, now time.Time) *corev1.NodeCondition {
	last := lastCondition(node)
	next := corev1.NodeCondition{
		Type: config.InitializedCondition, Status: corev1.ConditionFalse, Reason: v.reason, Message: v.message,
		LastHeartbeatTime: metav1.NewTime(now), LastTransitionTime: metav1.NewTime(now),
	}
	if v.open() {
		next.Status = corev1.ConditionTrue
	}
	if next.Status != last.Status || v.timed() != (verdict{reason: last.Reason}).timed() {
		return &next
	}
	if next.Reason == last.Reason && next.Message == last.Message {
		return nil
	}
	next.LastTransitionTime = last.LastTransitionTime
	return &next
}
