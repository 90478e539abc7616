package nodeinit

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// adopt gives a providerID to a Node that has neither that nor the taint. It
// looks only in the cache, so that virtual Nodes cost no call.
func (s *nodeSync) adopt(ctx context.Context) error {
	instance := s.matcher.Cached(s.node).Own()
	if instance == nil || instance.NICs == nil {
		return nil
	}
	var patch kube.NodePatch
	// Once there is a providerID, even one set by hand, nothing else would tell whose the addresses are.
	if KeepsOwnAddresses(s.node) {
		patch.Annotations.Set(s.node.Annotations, instances.AdoptedAnnotation, "true")
	}
	if !Adoptable(s.node, instance) || s.mayBeWrongSilo(instance) {
		s.warn(NotAdoptedWarning(instance))
		return s.write(ctx, patch)
	}
	patch.ProviderID = instances.ProviderID(instance.Id)
	if err := s.write(ctx, patch); err != nil {
		return err
	}
	s.events.Note(s.node, reasons.NodeAdopted, "The Node now has the providerID of instance "+string(instance.Name))
	return s.maintain(ctx)
}

// Adoptable reports whether a Node with no taint and no providerID is provably the instance's.
// It asks for more than a name: a providerID is for ever, and ties the Node's life to the instance's.
func Adoptable(node *corev1.Node, instance *inventory.Instance) bool {
	// Names and private addresses repeat from project to project, so they cannot outweigh an ID.
	if instances.SystemUUID(node) != "" {
		return instances.RunsOn(node, instance.Id)
	}
	return slices.ContainsFunc(instances.IPs(node, corev1.NodeInternalIP), func(ip netip.Addr) bool {
		return slices.ContainsFunc(instance.NICs, func(nic oxideapi.NIC) bool { return slices.Contains(nic.IPs, ip) })
	})
}

// KeepsOwnAddresses reports that the Node's kubelet runs with no cloud provider, and so would undo our addresses.
func KeepsOwnAddresses(node *corev1.Node) bool {
	if node.Spec.ProviderID != "" {
		return node.Annotations[instances.AdoptedAnnotation] != ""
	}
	// A kubelet that leaves them to us reports an address only with this annotation.
	_, leavesThem := node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]
	wasHeld := kube.Condition(node, config.InitializedCondition).Type != ""
	return !kube.Uninitialized(node) && !leavesThem && !wasHeld && len(instances.IPs(node, corev1.NodeInternalIP)) > 0
}
