package addresses

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	"github.com/oxideccm/oxide-ccm/internal/node/lifecycle"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// What Oxide's own CCM does, which hand-back prepares for:
//
//   - It finds a Service's floating IP only by its name, and allocates one if there is none of that name.
//   - It compares the annotations floating-ip, floating-ip-pool and floating-ip-version with the address letter
//     for letter, and deletes an address that does not agree.
//   - It puts every address on the first Node by name.

// maxFloatingIPs is how many floating and ephemeral IPs an instance with one IP family takes.
const maxFloatingIPs = 32

// oxideCCMName returns the name that Oxide's own CCM gives a Service's floating IP.
func oxideCCMName(clusterName string, service *corev1.Service) string {
	return strings.TrimRight(fmt.Sprintf("%.63s", clusterName+"-"+service.Namespace+"-"+service.Name), "-")
}

// handBack works out the Proposal of HandBack.
type handBack struct {
	Proposal
	project     Project
	cluster     Cluster
	clusterName string
	// keeper and named have the Service of each floating IP that is handed back, by its address and by its new name.
	keeper map[netip.Addr]ownership.Owner
	named  map[string]ownership.Owner
	// portUser maps each port to the first Service that has it.
	portUser map[port.Port]ownership.Owner
}

// HandBack proposes what lets Oxide's own CCM, with that --cluster-name, take the Services over with no address changing.
// What it cannot put right it names as a Problem. The marks stay, so that this CCM can take over again.
func HandBack(project Project, cluster Cluster, clusterName string) Proposal {
	h := &handBack{
		project: project, cluster: cluster, clusterName: clusterName,
		keeper: map[netip.Addr]ownership.Owner{}, named: map[string]ownership.Owner{}, portUser: map[port.Port]ownership.Owner{},
	}
	for i := range cluster.Services {
		service := &cluster.Services[i]
		// This comes first, since it needs the Service as it was read.
		if kube.HasOurConditions(service) {
			h.change(func(ctx context.Context) error {
				_, err := kube.ServicePatch{Conditions: kube.NoConditions}.Apply(ctx, h.cluster.Client, service)
				return err
			}, "remove the conditions of Service %s, which nothing would keep true", ownership.ServiceOwner(service))
		}
		if request.NeedsLoadBalancer(service) {
			h.addService(service)
		}
	}
	h.checkRoom(cluster.Nodes)
	for i := range cluster.Nodes {
		h.liftOurTaint(&cluster.Nodes[i])
	}
	return h.Proposal
}

func (h *handBack) addService(service *corev1.Service) {
	var has []*address.Address
	for _, ip := range publishedIPs(service) {
		if a := h.project.Addresses.ByIP(ip); a != nil {
			has = append(has, a)
		}
	}
	if len(has) == 0 {
		return
	}
	a, owner, name := has[0], ownership.ServiceOwner(service), oxideCCMName(h.clusterName, service)
	namesake := h.project.Addresses.Named(a.Kind, name)
	asked, _ := request.Parse(service)
	switch keeper, shared := h.keeper[a.IP]; {
	case asked.Count > 1:
		h.problemf("Service %s would keep only one of its addresses. Remove %s while this CCM still runs", owner, request.AnnotationCount)
	case service.Spec.LoadBalancerClass != nil:
		h.problemf("Service %s has a loadBalancerClass, so %s would never move again. First annotate it %s=true, "+
			"and only then delete it and create it with no class", owner, a.IP, request.AnnotationRetain)
	case a.Kind == oxideapi.ExternalSubnet:
		h.problemf("Service %s has external subnet %s, and would get a floating IP in its place", owner, a.IP)
	case shared:
		h.problemf("Service %s shares %s with %s, which keeps it, and would get a new address. To keep one address, merge the two",
			owner, a.IP, keeper)
	case h.named[name] != ownership.Owner{}:
		h.problemf("Service %s would lose %s, since it and %s would both use the floating IP named %s. First annotate it %s=true, "+
			"and only then delete it and create it under another name, with %s=%[2]s",
			owner, a.IP, h.named[name], name, request.AnnotationRetain, request.AnnotationAddress)
	case namesake != nil && namesake != a:
		h.problemf("Service %s would get %s in place of %s, since that is named %s. Rename or delete it",
			owner, namesake.IP, a.IP, name)
	default:
		h.keeper[a.IP], h.named[name] = owner, owner
		h.prepare(service, a, name)
		if len(has) > 1 {
			h.problemf("Service %s would keep only %s, and not %s", owner, a.IP, has[1].IP)
		}
	}
}

// prepare is for a Service that can keep its floating IP.
func (h *handBack) prepare(service *corev1.Service, a *address.Address, name string) {
	owner := ownership.ServiceOwner(service)
	if a.Name != name {
		h.change(func(ctx context.Context) error { return h.project.api.RenameFloatingIP(ctx, a.ID, name) },
			"rename floating IP %s from %s to %s", a.IP, a.Name, name)
	}
	h.respell(service, a, name)
	if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		h.problemf("Service %s has externalTrafficPolicy: Local, which would be refused. Set Cluster", owner)
	}
	if a.ForeignMark.Retain || a.ForeignMark.Borrowed {
		h.notef("%s will be deleted along with Service %s, although it is retained or borrowed now", a.IP, owner)
	}
	clashed := false
	for _, port := range request.PortsOf(service) {
		if other, taken := h.portUser[port]; !taken {
			h.portUser[port] = owner
		} else if !clashed {
			h.problemf("Services %s and %s both have port %s, and on one Node one of them would get all its traffic", other, owner, port)
			clashed = true
		}
	}
}

// respell proposes to write the Service's annotations just as Oxide's own CCM compares them.
func (h *handBack) respell(service *corev1.Service, a *address.Address, name string) {
	owner := ownership.ServiceOwner(service)
	// That CCM ignores spec.loadBalancerIP.
	annotated := *service
	annotated.Spec.LoadBalancerIP = ""
	asked, err := request.Parse(&annotated)
	pool := slices.IndexFunc(asked.Pools, func(pool string) bool { return pool == a.PoolID || pool == h.project.Addresses.PoolOf(a).Name })
	asksForAnother := (len(asked.IPs) > 0 && !slices.Contains(asked.IPs, a.IP)) || (len(asked.Pools) > 0 && pool < 0)
	if err != nil || asksForAnother || !slices.Contains(asked.Families, oxideapi.FamilyOf(a.IP)) {
		h.problemf("Service %s would lose %s, which is not what its annotations ask for. Correct or remove them", owner, a.IP)
		return
	}
	exact := map[string]string{request.AnnotationAddress: a.IP.String(), request.AnnotationVersion: oxideapi.FamilyOf(a.IP).String()}
	if pool >= 0 {
		exact[request.AnnotationPool] = asked.Pools[pool]
	}
	if asked.NamesByName(a.Address) {
		// For the day that this CCM returns.
		exact[request.AnnotationName] = name
	}
	for _, key := range []string{request.AnnotationAddress, request.AnnotationPool, request.AnnotationVersion, request.AnnotationName} {
		switch value, want := service.Annotations[key], exact[key]; {
		case value == "" || value == want:
		case strings.TrimSpace(value) == "":
			h.annotate(service, kube.Edits{key: nil}, "remove the blank %s from Service %s", key, owner)
		case want != "":
			h.annotate(service, kube.Edits{key: &want}, "set %s to %q on Service %s; do the same in its manifest", key, want, owner)
		}
	}
}

func (h *handBack) annotate(service *corev1.Service, edits kube.Edits, format string, args ...any) {
	h.change(func(ctx context.Context) error {
		patch, err := json.Marshal(map[string]map[string]kube.Edits{"metadata": {"annotations": edits}})
		if err == nil {
			services := h.cluster.Client.CoreV1().Services(service.Namespace)
			_, err = services.Patch(ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	}, format, args...)
}

// checkRoom finds the addresses that would not fit on the Node that gets them all.
func (h *handBack) checkRoom(nodes []corev1.Node) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		return excluded
	})
	if len(nodes) == 0 {
		return
	}
	first := slices.MinFunc(nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	room := maxFloatingIPs - len(identity.IPs(&first, corev1.NodeExternalIP))
	ips := identity.IPs(&first, corev1.NodeInternalIP)
	if slices.ContainsFunc(ips, netip.Addr.Is4) && slices.ContainsFunc(ips, netip.Addr.Is6) {
		room--
	}
	for _, a := range h.project.Addresses.All() {
		_, handedBack := h.keeper[a.IP]
		if !handedBack && a.Kind == oxideapi.FloatingIP && a.InstanceID != "" && a.InstanceID == identity.ID(&first) {
			room--
		}
	}
	if excess := len(h.keeper) - room; excess > 0 {
		h.problemf("all %d addresses would go to Node %s, which has room for %d, so %d would stay detached. Remove or merge that many Services",
			len(h.keeper), first.Name, room, excess)
	}
}

// liftOurTaint proposes to remove the out-of-service taint, which only this CCM would remove when the Node recovers.
func (h *handBack) liftOurTaint(node *corev1.Node) {
	if !slices.ContainsFunc(node.Spec.Taints, lifecycle.IsOurs) {
		return
	}
	h.change(func(ctx context.Context) error {
		now, err := h.cluster.Client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err == nil {
			_, err = kube.NodePatch{Taints: slices.DeleteFunc(slices.Clone(now.Spec.Taints), lifecycle.IsOurs)}.Apply(ctx, h.cluster.Client, now)
		}
		return err
	}, "lift the out-of-service taint of Node %s, which nothing else would", node.Name)
}
