package doctor

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/nodeinit"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

func (s *session) checkNodes(ctx context.Context) (findings []Finding) {
	for _, node := range s.cluster().nodes {
		instance := s.matcher.Cached(node).Own()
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
		return fromWarning("", nodeinit.ForeignWarning(node))
	}
	if other := s.otherProject(ctx, node); other != "" {
		return fail("OtherProject", "Its instance is in project %s, not %s", other, project).withRemedy("One controller serves one project: create the instance there, or remove the Node.")
	}
	switch {
	case node.Spec.ProviderID != "":
		return fromWarning("", reasons.InstanceMissing.Warningf("Project %s has no instance %s; if that was deleted, the Node is too once its kubelet is silent",
			project, instances.ID(node)))
	case kube.Uninitialized(node):
		return fromWarning("", nodeinit.UnmatchedWarning(node, project))
	}
	remedy := "set spec.providerID to oxide://<instance UUID>."
	if nodeinit.KeepsOwnAddresses(node) {
		remedy = "annotate it " + instances.AdoptedAnnotation + "=true and then " + remedy
	}
	return warn("NoInstance", "It matches no instance and asks for no cloud provider, so it is left alone").withRemedy("If it runs on Oxide, " + remedy)
}

func (s *session) matched(ctx context.Context, node *corev1.Node, instance *inventory.Instance) Finding {
	if node.Spec.ProviderID == "" && !kube.Uninitialized(node) && !nodeinit.Adoptable(node, instance) {
		return fromWarning("", nodeinit.NotAdoptedWarning(instance))
	}
	if !nodeinit.KeepsOwnAddresses(node) {
		if err := s.nodeIPFault(ctx, node, instance); err != nil {
			return fromWarning("", nodeinit.NodeIPWarning(instance, err))
		}
	}
	if gate := kube.Condition(node, config.InitializedCondition); kube.Uninitialized(node) && gate.Status == corev1.ConditionFalse {
		held := fmt.Sprintf("It matches instance %s, and has been held since %s", instance.Name, timestamp(gate.LastTransitionTime.Time))
		if reason := reasons.Named(gate.Reason); reason != nil && reason.Subject == reasons.NodeCondition {
			return fromWarning("", reason.Warningf("%s: %s", held, gate.Message))
		}
		// The checks above have found that cause gone.
		return warn(gate.Reason, "%s, for a cause that no longer holds", held).withRemedy("If this lasts, check that the controller is running.")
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
