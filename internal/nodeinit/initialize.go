package nodeinit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// A Node that matches nothing is looked at this often, against a reading of at most that age.
const (
	unmatchedEvery  = 2 * time.Second
	unmatchedMaxAge = 5 * time.Second
)

// initialize takes a new Node as far through the gate as it can go now.
func (v *nodeSync) initialize(ctx context.Context) error {
	now := time.Now()
	instance, err := instances.Match(ctx, v.inv, v.node, now.Add(-min(unmatchedMaxAge, now.Sub(v.firstSeen))))
	if err == nil && instance == nil {
		return v.reportUnmatched(ctx)
	}
	if err == nil && v.mayBeWrongSilo(instance) {
		err = errors.New("only its name matches, and in another project than the other Nodes'; the token may be another silo's")
	}
	var addresses []corev1.NodeAddress
	if err == nil {
		addresses, err = v.addresses(ctx, instance)
	}
	if err != nil {
		v.gauge(verdict{reason: reasonLookupFailed}, false)
		v.warn(reasons.InstanceLookupFailed.Warningf("The Node waits because its instance cannot be read: %v", err))
		return err
	}
	if addresses == nil && v.byNameAlone(instance) {
		// The address speaks against the name, and a providerID cannot be taken back.
		return v.holdUnmatched(ctx, verdict{reasonNodeIP, v.warnings[0].Message()})
	}

	patch := v.identity(instance, addresses)
	patch.Annotations.Set(v.node.Annotations, instances.InstanceIDAnnotation, instance.Id)
	// A copy of another Node must not keep that one's annotations.
	patch.Annotations.Set(v.node.Annotations, instances.ReleasedAnnotation, "")
	patch.Annotations.Set(v.node.Annotations, instances.AdoptedAnnotation, "")
	switch {
	case addresses == nil:
		return v.hold(ctx, patch, instance, verdict{reasonNodeIP, v.warnings[0].Message()}, false)
	case !selected(v.cfg.NodeInit, v.node, patch.Labels):
		return v.release(ctx, patch, opened, nil)
	}
	return v.gate(ctx, patch, instance)
}

func (v *nodeSync) byNameAlone(instance *inventory.Instance) bool {
	return !slices.Contains(instances.Keys(v.node), instance.Id)
}

func (v *nodeSync) mayBeWrongSilo(instance *inventory.Instance) bool {
	return v.byNameAlone(instance) && instances.MatchedElsewhere(v.index, instance.ProjectId)
}

func (v *nodeSync) reportUnmatched(ctx context.Context) error {
	message := v.warn(UnmatchedWarning(v.node, v.inv.Project().Name))
	v.again(unmatchedEvery)
	return v.holdUnmatched(ctx, verdict{reasonNoInstance, message})
}

// holdUnmatched says why the Node waits, and publishes no identity.
func (v *nodeSync) holdUnmatched(ctx context.Context, waiting verdict) error {
	v.gauge(waiting, false)
	return v.write(ctx, kube.NodePatch{Condition: waiting.condition(v.node, time.Now())})
}

// gate weighs the taints, the conditions, the hook and the deadline.
func (v *nodeSync) gate(ctx context.Context, patch kube.NodePatch, instance *inventory.Instance) error {
	cfg := v.cfg.NodeInit
	result := prerequisites(cfg, v.node)
	asksHook := result.open() && v.hook != nil
	if asksHook {
		result = v.hookVerdict()
	} else {
		v.hookState = nil
	}

	now := time.Now()
	due := deadline(cfg, v.node, now)
	overdue := !result.open() && !now.Before(due)
	if overdue && cfg.OnDeadline == config.Release {
		result = verdict{reasonDeadline, fmt.Sprintf("Released after nodeInit.deadline of %v. %s", cfg.Deadline, result.message)}
	}
	if result.open() {
		return v.release(ctx, patch, result, releaseTaints(cfg.Taints, v.node))
	}

	if overdue {
		v.warn(reasons.HeldPastDeadline.Warningf("The Node is still held after nodeInit.deadline of %v (%s)", cfg.Deadline, result.reason))
	} else {
		v.again(due.Sub(now))
	}
	if err := v.hold(ctx, patch, instance, result, overdue); err != nil {
		return err
	}
	if asksHook {
		// Only now does the Node that the hook sees have its identity.
		v.askHook(ctx, instance)
	}
	return nil
}

// hold publishes all but the taint's removal: a CNI or a hook's agent needs the
// addresses, and autoscalers destroy a machine that shows no providerID.
func (v *nodeSync) hold(ctx context.Context, patch kube.NodePatch, instance *inventory.Instance, waiting verdict, overdue bool) error {
	v.gauge(waiting, overdue)
	patch.Condition = waiting.condition(v.node, time.Now())
	if err := v.write(ctx, patch); err != nil || v.node.Spec.ProviderID != "" {
		return err
	}
	return v.write(ctx, kube.NodePatch{ProviderID: instances.ProviderID(instance.Id)})
}

// release completes the Node and annotates it as released, upon which upstream lifts the taint.
// That annotation shares a write with the extra taints, so they are applied exactly once.
func (v *nodeSync) release(ctx context.Context, patch kube.NodePatch, result verdict, taints []corev1.Taint) error {
	waited := verdict{reason: lastCondition(v.node).Reason}.timed()
	// A condition makes each later write of the Node dearer, so it is left out where it would never have said anything.
	if hasGate(v.cfg.NodeInit) || kube.Condition(v.node, config.InitializedCondition).Type != "" {
		patch.Condition = result.condition(v.node, time.Now())
	}
	if taints != nil {
		if err := v.write(ctx, patch); err != nil {
			return err
		}
		patch = kube.NodePatch{Taints: taints}
	}
	patch.Annotations.Set(nil, instances.ReleasedAnnotation, string(v.node.UID))
	if err := v.write(ctx, patch); err != nil {
		return err
	}
	v.gaugeShare.set(gaugeShare{})
	initDuration.Observe(max(0, time.Since(v.node.CreationTimestamp.Time).Seconds()))
	switch {
	case result.reason == reasonDeadline:
		deadlines.WithLabelValues(string(config.Release)).Inc()
		v.events.Warn(v.node, reasons.ReleasedAtDeadline.Warningf("%s", result.message))
	case waited:
		v.events.Note(v.node, reasons.InitGateOpened, "The Node has passed the init gate")
	}
	return nil
}

// gauge records why the Node waits. One that lacks its identity is overdue by its age.
func (v *nodeSync) gauge(waiting verdict, overdue bool) {
	if !waiting.timed() {
		left := v.cfg.NodeInit.Deadline - time.Since(v.node.CreationTimestamp.Time)
		if overdue = left <= 0; !overdue {
			v.again(left)
		}
	}
	if overdue && !v.gaugeShare.overdue {
		deadlines.WithLabelValues(string(config.Hold)).Inc()
	}
	v.gaugeShare.set(gaugeShare{waiting.reason, overdue})
}
