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
func (s *nodeSync) initialize(ctx context.Context) error {
	now := time.Now()
	var err error
	if match := s.matcher.Cached(s.node); match.Own() == nil || match.By == instances.ByName {
		err = s.inv.Refresh(ctx, now.Add(-min(unmatchedMaxAge, now.Sub(s.firstSeen))), instances.Keys(s.node)...)
	}
	instance := s.matcher.Cached(s.node).Own()
	if err == nil && instance == nil {
		return s.reportUnmatched(ctx)
	}
	if err == nil && s.mayBeWrongSilo(instance) {
		err = errors.New("only its name matches, and in another project than the other Nodes'; the token may be another silo's")
	}
	var addresses []corev1.NodeAddress
	if err == nil {
		addresses, err = s.addresses(ctx, instance)
	}
	if err != nil {
		s.gauge(verdict{reason: reasonLookupFailed}, false)
		s.warn(reasons.InstanceLookupFailed.Warningf("The Node waits because its instance cannot be read: %v", err))
		return err
	}
	if addresses == nil && s.byNameAlone(instance) {
		// The address speaks against the name, and a providerID cannot be taken back.
		return s.holdUnmatched(ctx, verdict{reasonNodeIP, s.warnings[0].Message()})
	}

	patch := s.identity(instance, addresses)
	patch.Annotations.Set(s.node.Annotations, instances.InstanceIDAnnotation, instance.Id)
	patch.Annotations.Set(s.node.Annotations, instances.SystemUUIDAnnotation, instances.AcceptedSystemUUID(s.node))
	// A copy of another Node must not keep that one's annotations.
	patch.Annotations.Set(s.node.Annotations, instances.ReleasedAnnotation, "")
	patch.Annotations.Set(s.node.Annotations, instances.AdoptedAnnotation, "")
	switch {
	case addresses == nil:
		return s.hold(ctx, patch, instance, verdict{reasonNodeIP, s.warnings[0].Message()}, false)
	case !selected(s.cfg.NodeInit, s.node, patch.Labels):
		return s.release(ctx, patch, opened, nil)
	}
	return s.gate(ctx, patch, instance)
}

func (s *nodeSync) byNameAlone(instance *inventory.Instance) bool {
	return !slices.Contains(instances.Keys(s.node), instance.Id)
}

func (s *nodeSync) mayBeWrongSilo(instance *inventory.Instance) bool {
	return s.byNameAlone(instance) && instances.MatchedElsewhere(s.index, instance.ProjectId)
}

func (s *nodeSync) reportUnmatched(ctx context.Context) error {
	message := s.warn(UnmatchedWarning(s.node, s.inv.Project().Name))
	s.again(unmatchedEvery)
	return s.holdUnmatched(ctx, verdict{reasonNoInstance, message})
}

// holdUnmatched says why the Node waits, and publishes no identity.
func (s *nodeSync) holdUnmatched(ctx context.Context, waiting verdict) error {
	s.gauge(waiting, false)
	return s.write(ctx, kube.NodePatch{Condition: waiting.condition(s.node, time.Now())})
}

// gate weighs the taints, the conditions, the hook and the deadline.
func (s *nodeSync) gate(ctx context.Context, patch kube.NodePatch, instance *inventory.Instance) error {
	cfg := s.cfg.NodeInit
	result := prerequisites(cfg, s.node)
	asksHook := result.open() && s.hook != nil
	if asksHook {
		result = s.hookVerdict()
	} else {
		s.hookState = nil
	}

	now := time.Now()
	due := deadline(cfg, s.node, now)
	overdue := !result.open() && !now.Before(due)
	if overdue && cfg.OnDeadline == config.Release {
		result = verdict{reasonDeadline, fmt.Sprintf("Released after nodeInit.deadline of %v. %s", cfg.Deadline, result.message)}
	}
	if result.open() {
		return s.release(ctx, patch, result, releaseTaints(cfg.Taints, s.node))
	}

	if overdue {
		s.warn(reasons.HeldPastDeadline.Warningf("The Node is still held after nodeInit.deadline of %v (%s)", cfg.Deadline, result.reason))
	} else {
		s.again(due.Sub(now))
	}
	if err := s.hold(ctx, patch, instance, result, overdue); err != nil {
		return err
	}
	if asksHook {
		// Only now does the Node that the hook sees have its identity.
		s.askHook(ctx, instance)
	}
	return nil
}

// hold publishes all but the taint's removal: a CNI or a hook's agent needs the
// addresses, and autoscalers destroy a machine that shows no providerID.
func (s *nodeSync) hold(ctx context.Context, patch kube.NodePatch, instance *inventory.Instance, waiting verdict, overdue bool) error {
	s.gauge(waiting, overdue)
	patch.Condition = waiting.condition(s.node, time.Now())
	if err := s.write(ctx, patch); err != nil || s.node.Spec.ProviderID != "" {
		return err
	}
	return s.write(ctx, kube.NodePatch{ProviderID: instances.ProviderID(instance.Id)})
}

// release completes the Node and annotates it as released, upon which upstream lifts the taint.
// That annotation shares a write with the extra taints, so they are applied exactly once.
func (s *nodeSync) release(ctx context.Context, patch kube.NodePatch, result verdict, taints []corev1.Taint) error {
	waited := verdict{reason: lastCondition(s.node).Reason}.timed()
	// A condition makes each later write of the Node dearer, so it is left out where it would never have said anything.
	if hasGate(s.cfg.NodeInit) || kube.Condition(s.node, config.InitializedCondition).Type != "" {
		patch.Condition = result.condition(s.node, time.Now())
	}
	if taints != nil {
		if err := s.write(ctx, patch); err != nil {
			return err
		}
		patch = kube.NodePatch{Taints: taints}
	}
	patch.Annotations.Set(nil, instances.ReleasedAnnotation, string(s.node.UID))
	if err := s.write(ctx, patch); err != nil {
		return err
	}
	s.gaugeShare.set(gaugeShare{})
	initDuration.Observe(max(0, time.Since(s.node.CreationTimestamp.Time).Seconds()))
	switch {
	case result.reason == reasonDeadline:
		deadlines.WithLabelValues(string(config.Release)).Inc()
		s.events.Warn(s.node, reasons.ReleasedAtDeadline.Warningf("%s", result.message))
	case waited:
		s.events.Note(s.node, reasons.InitGateOpened, "The Node has passed the init gate")
	}
	return nil
}

// gauge records why the Node waits. One that lacks its identity is overdue by its age.
func (s *nodeSync) gauge(waiting verdict, overdue bool) {
	if !waiting.timed() {
		left := s.cfg.NodeInit.Deadline - time.Since(s.node.CreationTimestamp.Time)
		if overdue = left <= 0; !overdue {
			s.again(left)
		}
	}
	if overdue && !s.gaugeShare.overdue {
		deadlines.WithLabelValues(string(config.Hold)).Inc()
	}
	s.gaugeShare.set(gaugeShare{waiting.reason, overdue})
}
