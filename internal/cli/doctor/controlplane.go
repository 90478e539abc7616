package doctor

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/controlplane"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/health/probe"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/firewall"
)

// probeAPIServers asks each control plane Node's API server once. Only on such a Node are their private addresses known to be in reach.
func (s *session) probeAPIServers(ctx context.Context, nodes []*controlplane.Node) {
	if !kube.IsLocal(s.cluster().access) {
		return
	}
	servers, err := probe.NewAPIServers(s.cluster().access, s.cfg.ControlPlane.Port)
	if err != nil {
		return
	}
	var probes sync.WaitGroup
	for _, n := range nodes {
		if kube.IsControlPlane(n.Node) && n.ProbeIP().IsValid() {
			probes.Go(func() {
				answer, detail := servers.Ready(ctx, n.ProbeIP())
				n.Probes = probe.History{}.With(answer, detail, 1)
			})
		}
	}
	probes.Wait()
}

// controlPlaneSnapshot puts what doctor has read into the terms of the control plane's loop.
func (s *session) controlPlaneSnapshot() controlplane.Snapshot {
	own := map[*corev1.Node]*inventory.Instance{}
	for i, node := range s.forecasts {
		own[node] = s.nodes[i].Match.Own()
	}
	name := s.cfg.ControlPlane.FloatingIP
	a := s.addresses.Named(oxideapi.FloatingIP, name)
	return controlplane.Snapshot{
		Name: name, MixPrivateAndPublic: s.cfg.LoadBalancer.MixPrivateAndPublic, Addresses: s.addresses,
		Nodes: controlplane.Candidates(s.forecasts, a, func(node *corev1.Node) *inventory.Instance { return own[node] }),
	}
}

func (s *session) checkControlPlane(ctx context.Context) (findings []Finding) {
	if s.cfg.ControlPlane.FloatingIP == "" {
		return []Finding{skip("Off", "controlPlane.floatingIP is not set")}
	}
	snapshot := s.controlPlaneSnapshot()
	s.probeAPIServers(ctx, snapshot.Nodes)
	cp := controlplane.Decide(snapshot)
	switch {
	case cp.Warning != nil:
		findings = append(findings, fromWarning("", *cp.Warning))
	case cp.Target != nil || cp.Holder == nil:
		findings = append(findings, warn("Moving", "%s is not on the API server that should have it", cp.Address.IP).
			withRemedy("Only a running controller moves it. If one runs and this lasts, read the control plane Nodes' events."))
	default:
		findings = append(findings, ok("Attached", "Node %s holds %s", cp.Holder.Name, cp.Address.IP))
	}
	if len(snapshot.Nodes) < 2 {
		findings = append(findings, warn("NoStandby", "%d Node(s) could hold the address, so it cannot fail over", len(snapshot.Nodes)).
			withRemedy("Add control plane Nodes, which must have the label "+kube.ControlPlaneLabel+"."))
	}
	for _, n := range snapshot.Nodes {
		findings = append(findings, apiServerFinding(n).about(n.Name))
		vpcID := n.Instance.PrimaryNIC().VPCID
		if cp.Address == nil || vpcID == "" {
			continue
		}
		rules, err := s.rulesOf(ctx, vpcID)
		if err != nil {
			return append(findings, s.unreadableRules(err))
		}
		if s.apiServerClosed(rules, n.Instance, cp.Address.IP) {
			findings = append(findings, fail("FirewallClosed", "The VPC firewall admits nobody from outside to TCP port %d on instance %s",
				s.cfg.ControlPlane.Port, n.Instance.Name).
				withRemedy("Add a rule that allows that port inbound to every control plane instance. The CCM never opens it.").about(n.Name))
		}
	}
	return findings
}

func apiServerFinding(n *controlplane.Node) Finding {
	switch warning, unchecked := n.Unchecked(); {
	case unchecked:
		return fromWarning("", warning)
	case n.Probes.Only(probe.Passed):
		return ok("Ready", "Its API server is ready")
	case n.Probes.Full:
		return warn("NotReady", "Its API server is not ready: %s", n.Probes.Detail).withRemedy(reasons.NoReadyAPIServer.PlainRemedy())
	}
	return skip("NotProbed", "Only doctor in one of the CCM's pods probes the API servers")
}

// apiServerClosed judges the rules as for a Service on the API server's port.
func (s *session) apiServerClosed(rules vpcRules, instance *inventory.Instance, ip netip.Addr) bool {
	service := &corev1.Service{Spec: corev1.ServiceSpec{
		Ports:      []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: int32(s.cfg.ControlPlane.Port)}},
		IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
	}}
	if ip.Is6() {
		service.Spec.IPFamilies[0] = corev1.IPv6Protocol
	}
	requirement := firewall.RequirementOf(firewall.Exposure{Service: service}, config.ReservedPorts{})
	return rules.Review(requirement, rules.nicOf(instance), slices.Values([]string{})).Closed
}
