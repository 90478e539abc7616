package nodeinit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

const (
	// resizeCheckAfter gives the Inventory's poll the chance to save a read.
	resizeCheckAfter = 12 * time.Second
	// missingFor outlasts the Inventory's poll, and the time that a deleted instance's Node stays Ready.
	missingFor = time.Minute
)

// nodeSync is one pass over one Node.
type nodeSync struct {
	*Controller
	*state
	// node is replaced by the result of each write.
	node     *corev1.Node
	warnings []reasons.Warning
}

func (c *Controller) sync(ctx context.Context, name string) error {
	node, err := c.nodes.Get(name)
	if err != nil {
		c.forget(name)
		return err
	}
	if c.stateOf(node).uid != node.UID {
		c.forget(name)
	}
	s := &nodeSync{Controller: c, state: c.stateOf(node), node: node}
	if order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, s.written); err == nil && order < 0 {
		// The event for our own write is still on its way.
		return nil
	}
	s.written = ""

	if !s.waits() {
		s.gaugeShare.set(gaugeShare{})
		s.hookState = nil
	}
	switch {
	case instances.Foreign(node):
		s.warn(ForeignWarning(node))
	case s.waits():
		err = s.initialize(ctx)
	case node.Spec.ProviderID != "":
		err = s.maintain(ctx)
	case !kube.Uninitialized(node):
		err = s.adopt(ctx)
	}
	if err == nil || len(s.warnings) > 0 {
		c.events.Standing(node, s.warnings...)
	}
	return err
}

// waits reports that the Node has yet to pass the gate.
func (s *nodeSync) waits() bool {
	return kube.Uninitialized(s.node) && !instances.Released(s.node) && !instances.Foreign(s.node)
}

// maintain keeps an initialized Node's labels and addresses current.
func (s *nodeSync) maintain(ctx context.Context) error {
	if err := s.checkResize(ctx); err != nil {
		return err
	}
	instance := s.matcher.Cached(s.node).Own()
	if instance == nil {
		s.reportMissing()
		return nil
	}
	s.missedAt = time.Time{}
	var addresses []corev1.NodeAddress
	var readErr error
	if !KeepsOwnAddresses(s.node) {
		addresses, readErr = s.addresses(ctx, instance)
	}
	if readErr != nil && !instances.MatchedIn(s.node, s.inv.Project().ID) {
		// The project annotation says that the Node's external addresses are ours, so it must wait for them.
		return readErr
	}
	patch := s.identity(instance, addresses)
	if lastCondition(s.node).Status == corev1.ConditionFalse {
		patch.Condition = untaintedByHand.condition(s.node, time.Now())
	}
	if err := s.write(ctx, patch); err != nil {
		return err
	}
	return readErr
}

// reportMissing warns of a live Node whose instance is not there. A dead one is the lifecycle controller's.
func (s *nodeSync) reportMissing() {
	if !kube.Ready(s.node) || !s.inv.Synced() {
		s.missedAt = time.Time{}
		return
	}
	s.missedAt = cmp.Or(s.missedAt, time.Now())
	if early := missingFor - time.Since(s.missedAt); early > 0 {
		s.again(early)
		return
	}
	s.warn(reasons.InstanceMissing.Warningf("The Node is Ready, but project %s has no instance %s, so it can hold no address", s.inv.Project().Name, instances.ID(s.node)))
}

// checkResize makes sure that the instance has been read since its kubelet came back.
func (s *nodeSync) checkResize(ctx context.Context) error {
	s.mu.Lock()
	returnedAt := s.returnedAt
	s.mu.Unlock()
	if early := time.Until(returnedAt.Add(resizeCheckAfter)); early > 0 {
		s.again(early)
		return nil
	}
	if returnedAt.IsZero() {
		return nil
	}
	return s.inv.Refresh(ctx, returnedAt, instances.ID(s.node))
}

// identity returns the patch that brings labels, annotations and, unless nil, addresses up to date.
func (s *nodeSync) identity(instance *inventory.Instance, addresses []corev1.NodeAddress) kube.NodePatch {
	project := s.inv.Project()
	patch := kube.NodePatch{Labels: instances.Labels(s.node, instance, project, s.cfg.Nodes)}
	patch.Annotations.Set(s.node.Annotations, instances.ProjectIDAnnotation, project.ID)
	if !slices.Equal(addresses, s.node.Status.Addresses) {
		patch.Addresses = addresses
	}
	return patch
}

func (s *nodeSync) write(ctx context.Context, patch kube.NodePatch) error {
	node, err := patch.Apply(ctx, s.client, s.node)
	if err != nil {
		return fmt.Errorf("patching the Node: %w", err)
	}
	if node != s.node {
		s.node, s.written = node, node.ResourceVersion
	}
	return nil
}

func (s *nodeSync) again(after time.Duration) {
	s.queue.AddAfter(s.node.Name, after)
}

// warn notes a Warning and returns its message.
func (s *nodeSync) warn(warning reasons.Warning) string {
	s.warnings = append(s.warnings, warning)
	return warning.Message()
}
