package doctor

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/nodeinit"
)

func (s *session) checkNodes(ctx context.Context) (findings []Finding) {
	for _, node := range s.cluster().nodes {
		instance := instances.Cached(s.inv, node)
		if instance == nil {
			findings = append(findings, s.unmatched(ctx, node).about(node.Name))
			continue
		}
		// The first call reads the NICs of the whole project.
		instance, err := s.inv.WithNICs(ctx, instance.Id)
		switch {
		case err != nil:
			return []Finding{unreadable("the instances' NICs", err)}
		case instance == nil:
			findings = append(findings, s.unmatched(ctx, node).about(node.Name))
		default:
			findings = append(findings, s.matched(ctx, node, instance).about(node.Name))
		}
	}
	if len(findings) == 0 {
		return []Finding{skip("NoNodes", "The cluster has no Node")}
	}
	return findings
}

func (s *session) unmatched(ctx context.Context, node *corev1.Node) Finding {
	project := s.inv.Project().Name
	if instances.Foreign(node) {
		return warn("ForeignProviderID", "providerID %.100q is not oxide://<instance UUID>, so the Node is left alone", node.Spec.ProviderID).
			withRemedy("If it runs on Oxide, turn off the other cloud provider and register the Node again.")
	}
	if other := s.otherProject(ctx, node); other != "" {
		return fail("OtherProject", "Its instance is in project %s, not %s", other, project).withRemedy("One controller serves one project: create the instance there, or remove the Node.")
	}
	switch {
	case node.Spec.ProviderID != "":
		return fail("InstanceNotFound", "Project %s has no instance %s; if that was deleted, the Node is too once its kubelet is silent", project, instances.ID(node)).
			withRemedy("If the machine still runs, delete the Node and register it again with the right providerID.")
	case kube.Uninitialized(node):
		return fail("InstanceNotFound", "No instance in project %s has its systemUUID or name (%s), so it stays tainted", project, strings.Join(instances.Keys(node), ", ")).
			withRemedy("Give the kubelet --provider-id=oxide://<instance UUID>, or name the Node after its instance.")
	}
	remedy := "set spec.providerID to oxide://<instance UUID>."
	if nodeinit.KeepsOwnAddresses(node) {
		remedy = "annotate it " + instances.AdoptedAnnotation + "=true and then " + remedy
	}
	return warn("NoInstance", "It matches no instance and asks for no cloud provider, so it is left alone").withRemedy("If it runs on Oxide, " + remedy)
}

func (s *session) matched(ctx context.Context, node *corev1.Node, instance *inventory.Instance) Finding {
	if node.Spec.ProviderID == "" && !kube.Uninitialized(node) && !nodeinit.Adoptable(node, instance) {
		return warn("NodeNotAdopted", "It has no providerID, and only its name matches instance %s (%s)", instance.Name, instances.ProviderID(instance.Id)).
			withRemedy("If that is its instance, set spec.providerID.")
	}
	if !nodeinit.KeepsOwnAddresses(node) {
		if err := s.nodeIPFault(ctx, node, instance); err != nil {
			return fail("NodeIPInvalid", "The kubelet's --node-ip is not an address of instance %s: %v", instance.Name, err).withRemedy("Correct or remove --node-ip.")
		}
	}
	if gate := kube.Condition(node, config.InitializedCondition); kube.Uninitialized(node) && gate.Status == corev1.ConditionFalse {
		return warn(gate.Reason, "It matches instance %s, and has been held since %s: %s", instance.Name, timestamp(gate.LastTransitionTime.Time), gate.Message).
			withRemedy("Fix what it waits for; nodeInit in the cloud config sets that.")
	}
	reason, by := "MatchedByName", "name"
	switch instance.Id {
	case instances.ID(node):
		reason, by = "MatchedByProviderID", "providerID"
	case instances.SystemUUID(node):
		reason, by = "MatchedBySystemUUID", "systemUUID"
	}
	return ok(reason, "Matches instance %s (%s) by %s", instance.Name, instance.RunState, by)
}

func (s *session) nodeIPFault(ctx context.Context, node *corev1.Node, instance *inventory.Instance) error {
	if !s.cfg.Nodes.ExternalAddresses {
		_, err := instances.Addresses(node, instance, nil)
		return err
	}
	// Ephemeral addresses cost a call per Node, so they are read only if nothing else explains --node-ip.
	_, fault := instances.Addresses(node, instance, instances.IPs(node, corev1.NodeExternalIP))
	if fault != nil && s.mayLookUp() {
		if external, err := s.api.ExternalIPs(ctx, instance.Id); err == nil {
			_, fault = instances.Addresses(node, instance, external.Ephemeral)
		}
	}
	return fault
}
