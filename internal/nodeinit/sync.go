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
	v := &nodeSync{Controller: c, state: c.stateOf(node), node: node}
	if order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, v.written); err == nil && order < 0 {
		// The event for our own write is still on its way.
		return nil
	}
	v.written = ""

	if !v.waits() {
		v.gaugeShare.set(gaugeShare{})
		v.hookState = nil
	}
	switch {
	case instances.Foreign(node):
		v.warn(ForeignWarning(node))
	case v.waits():
		err = v.initialize(ctx)
	case node.Spec.ProviderID != "":
		err = v.maintain(ctx)
	case !kube.Uninitialized(node):
		err = v.adopt(ctx)
	}
	if err == nil || len(v.warnings) > 0 {
		c.events.Standing(node, v.warnings...)
	}
	return err
}

// waits reports that the Node has yet to pass the gate.
func (v *nodeSync) waits() bool {
	return kube.Uninitialized(v.node) && !instances.Released(v.node) && !instances.Foreign(v.node)
}

// maintain keeps an initialized Node's labels and addresses current.
func (v *nodeSync) maintain(ctx context.Context) error {
	if err := v.checkResize(ctx); err != nil {
		return err
	}
	instance := instances.Cached(v.inv, v.node)
	if instance == nil {
		v.reportMissing()
		return nil
	}
	v.missedAt = time.Time{}
	var addresses []corev1.NodeAddress
	var readErr error
	if !KeepsOwnAddresses(v.node) {
		addresses, readErr = v.addresses(ctx, instance)
	}
	if readErr != nil && !instances.MatchedIn(v.node, v.inv.Project().ID) {
		// The project annotation says that the Node's external addresses are ours, so it must wait for them.
		return readErr
	}
	patch := v.identity(instance, addresses)
	if lastCondition(v.node).Status == corev1.ConditionFalse {
		patch.Condition = untaintedByHand.condition(v.node, time.Now())
	}
	if err := v.write(ctx, patch); err != nil {
		return err
	}
	return readErr
}

// reportMissing warns of a live Node whose instance is not there. A dead one is the lifecycle controller's.
func (v *nodeSync) reportMissing() {
	if !kube.Ready(v.node) || !v.inv.Synced() {
		v.missedAt = time.Time{}
		return
	}
	v.missedAt = cmp.Or(v.missedAt, time.Now())
	if early := missingFor - time.Since(v.missedAt); early > 0 {
		v.again(early)
		return
	}
	v.warn(reasons.InstanceMissing.Warningf("The Node is Ready, but project %s has no instance %s, so it can hold no address", v.inv.Project().Name, instances.ID(v.node)))
}

// checkResize makes sure that the instance has been read since its kubelet came back.
func (v *nodeSync) checkResize(ctx context.Context) error {
	v.mu.Lock()
	returnedAt := v.returnedAt
	v.mu.Unlock()
	if early := time.Until(returnedAt.Add(resizeCheckAfter)); early > 0 {
		v.again(early)
		return nil
	}
	if returnedAt.IsZero() {
		return nil
	}
	return v.inv.Refresh(ctx, returnedAt, instances.ID(v.node))
}

// identity returns the patch that brings labels, annotations and, unless nil, addresses up to date.
func (v *nodeSync) identity(instance *inventory.Instance, addresses []corev1.NodeAddress) kube.NodePatch {
	project := v.inv.Project()
	patch := kube.NodePatch{Labels: instances.Labels(v.node, instance, project, v.cfg.Nodes)}
	patch.Annotations.Set(v.node.Annotations, instances.ProjectIDAnnotation, project.ID)
	if !slices.Equal(addresses, v.node.Status.Addresses) {
		patch.Addresses = addresses
	}
	return patch
}

func (v *nodeSync) write(ctx context.Context, patch kube.NodePatch) error {
	node, err := patch.Apply(ctx, v.client, v.node)
	if err != nil {
		return fmt.Errorf("patching the Node: %w", err)
	}
	if node != v.node {
		v.node, v.written = node, node.ResourceVersion
	}
	return nil
}

func (v *nodeSync) again(after time.Duration) {
	v.queue.AddAfter(v.node.Name, after)
}

// warn notes a Warning and returns its message.
func (v *nodeSync) warn(warning reasons.Warning) string {
	v.warnings = append(v.warnings, warning)
	return warning.Message()
}
