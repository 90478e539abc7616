package nodeinit

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// The Warnings that doctor gives too.

// ForeignWarning is for a Node with another provider's providerID.
func ForeignWarning(node *corev1.Node) reasons.Warning {
	return reasons.ForeignProviderID.Warningf("providerID %.100q is not oxide://<instance UUID>, so the Node is left alone", node.Spec.ProviderID)
}

// UnmatchedWarning is for a new Node that matches no instance of the project.
func UnmatchedWarning(node *corev1.Node, project string) reasons.Warning {
	tried := cmp.Or(strings.Join(instances.Keys(node), " or "), "anything that the Node offers")
	return reasons.NoInstanceMatches.Warningf("No instance in project %s has the ID or name %s", project, tried)
}

// NotAdoptedWarning is for an untainted Node that only its name ties to an instance.
func NotAdoptedWarning(instance *inventory.Instance) reasons.Warning {
	return reasons.NodeNotAdopted.Warningf("The Node has no providerID, and its name does not prove that it is instance %s (%s)",
		instance.Name, instances.ProviderID(instance.Id))
}

// NodeIPWarning is for a Node whose --node-ip is not its instance's.
func NodeIPWarning(instance *inventory.Instance, err error) reasons.Warning {
	return reasons.NodeIPInvalid.Warningf("The kubelet's --node-ip is not an address of instance %s: %v", instance.Name, err)
}
