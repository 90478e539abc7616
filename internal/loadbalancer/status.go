package loadbalancer

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
)

type ingress = []corev1.LoadBalancerIngress

// status returns a Service's status: the public addresses, then the private
// ones of the given hosts, at which NATed traffic arrives. A VIP that others may
// have too lists the ports it was given, which settles a later clash even across a restart.
func status(service *corev1.Service, public []*address, at []*host) (entries ingress) {
	var ports []corev1.PortStatus
	for _, port := range service.Spec.Ports {
		ports = append(ports, corev1.PortStatus{Port: port.Port, Protocol: port.Protocol})
	}
	for _, a := range public {
		// kube-proxy programs a VIP. Packets never carry a floating IP, so that one is a Proxy.
		entry := corev1.LoadBalancerIngress{IP: a.IP.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)}
		if a.Kind == oxideapi.FloatingIP {
			entry.IPMode = new(corev1.LoadBalancerIPModeProxy)
		} else if a.mark.owner.shared {
			entry.Ports = ports
		}
		entries = append(entries, entry)
	}
	for _, h := range at {
		for _, a := range public {
			if ip, ok := h.privateIP(familyOf(a.IP)); ok && a.Kind == oxideapi.FloatingIP {
				entries = append(entries, corev1.LoadBalancerIngress{IP: ip.String(), IPMode: new(corev1.LoadBalancerIPModeVIP), Ports: ports})
			}
		}
	}
	return entries
}

// filterStatus returns the entries of a Service's status that pass.
func filterStatus(s *service, keep func(ip netip.Addr) bool) ingress {
	return slices.DeleteFunc(slices.Clone(s.Status.LoadBalancer.Ingress), func(entry corev1.LoadBalancerIngress) bool {
		ip, _ := netip.ParseAddr(entry.IP)
		return !keep(ip)
	})
}

// withdrawn returns the status without the private addresses of some Nodes.
func (w *world) withdrawn(s *service, nodes []string) ingress {
	return filterStatus(s, func(ip netip.Addr) bool {
		h := w.hosts.byIP[ip]
		return h == nil || !slices.Contains(nodes, h.node.Name)
	})
}

// leftover returns what is still true in the status of a Service that has no
// address of its own: one that it used to share, and that address's holder.
func (w *world) leftover(s *service) ingress {
	return filterStatus(s, func(ip netip.Addr) bool {
		return slices.ContainsFunc(s.shown, func(a *address) bool {
			return related(s, a) && !w.outbid(s, a) && (a.IP == ip || w.hosts.byIP[ip].has(a))
		})
	})
}

// outbid reports that one of the Service's ports on a subnet is a sharer's. Placement sees only clashes on a Node's address.
func (w *world) outbid(s *service, a *address) bool {
	return a.Kind == oxideapi.ExternalSubnet && slices.ContainsFunc(w.live, func(other *service) bool {
		_, clash := placement.CommonPort(s.request.Ports, other.request.Ports)
		return clash && other != s && !other.refused && other.request.owner(other.Service) == a.mark.owner
	})
}
