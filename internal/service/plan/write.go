package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// WriteService changes a Service's finalizer, its conditions or its status. It calls only Kubernetes, and runs beside any move.
type WriteService struct {
	// Kind is FinalizerJob, ConditionJob or StatusJob.
	Kind    JobKind
	Service *corev1.Service
	kube.ServicePatch
	// Attached are the addresses that the status takes to have reached their holders.
	Attached []*address.Address
}

func (w WriteService) Job() JobKey {
	return JobKey{Kind: w.Kind, Owner: ownership.ServiceOwner(w.Service)}
}

// Intent leaves the Service's version out for a status: its failure is written into a condition, which would then end the back-off.
func (w WriteService) Intent() string {
	if w.Kind != StatusJob {
		return fmt.Sprint(w.Service.ResourceVersion, w.Conditions)
	}
	intent := fmt.Sprint(w.Service.UID, request.PortsOf(w.Service).Checksum())
	for _, entry := range *w.Ingress {
		intent += " " + entry.IP
	}
	return intent
}

// addFinalizer lets us see the Service's deletion before it is gone.
func addFinalizer(service *corev1.Service) WriteService {
	finalizers := append(slices.Clone(service.Finalizers), servicehelpers.LoadBalancerCleanupFinalizer)
	return WriteService{Kind: FinalizerJob, Service: service, ServicePatch: kube.ServicePatch{Finalizers: finalizers}}
}

// removeFinalizer lets a Service go, or finish changing its type, and clears its status and our conditions.
func removeFinalizer(service *corev1.Service) WriteService {
	ours := func(name string) bool { return name == servicehelpers.LoadBalancerCleanupFinalizer }
	others := slices.DeleteFunc(append([]string{}, service.Finalizers...), ours)
	patch := kube.ServicePatch{Ingress: new(Ingress), Finalizers: others, Conditions: kube.NoConditions}
	return WriteService{Kind: FinalizerJob, Service: service, ServicePatch: patch}
}

func setConditions(service *corev1.Service, conditions []metav1.Condition) WriteService {
	return WriteService{Kind: ConditionJob, Service: service, ServicePatch: kube.ServicePatch{Conditions: conditions}}
}

// scheduleWithdrawals takes out of the statuses the Nodes on which a Service may not have its ports, and any closed family.
// It waits for no move, so nothing at Oxide can prolong a port conflict.
func (s *scheduler) scheduleWithdrawals(withdrawn withdrawals) {
	for _, service := range slices.Concat(s.live, s.deleting) {
		if (len(withdrawn[service]) == 0 && service.request.Closed == 0) || (s.starting() && s.whyUnread(service) != nil) {
			continue
		}
		if entries := s.statusAfterWithdrawal(service, withdrawn[service]); !kube.HasIngress(service.Service, entries) {
			s.statuses[service] = entries
			// This is safe whatever the Service asks for by then, so rapid edits cannot prolong the conflict either.
			patch := kube.ServicePatch{Ingress: &entries, AnyVersion: true}
			s.reportError(s.want(WriteService{Kind: StatusJob, Service: service.Service, ServicePatch: patch}), service)
		}
	}
}

// scheduleStatus writes a member's new entries, if it has any. If they make it Served, the same write says so. It also brings
// a condition that is overdue, since a write of that alone would fail on each status in a row of them.
func (s *scheduler) scheduleStatus(g *matchedGroup, member *service) {
	entries, changes := s.statuses[member]
	write := WriteService{Kind: StatusJob, Service: member.Service, ServicePatch: kube.ServicePatch{Ingress: &entries}}
	if !changes || s.kept.Has(write.Job()) {
		return
	}
	for _, sl := range g.slots {
		if sl.current != nil && s.nodes.byName[sl.decision.Node].holds(sl.current) && !s.busy(sl) {
			write.Attached = append(write.Attached, sl.current)
		}
	}
	written, object := *member, *member.Service
	object.Status.LoadBalancer.Ingress = entries
	written.Service, written.published = &object, s.readStatus(entries)
	staleSince, stale := s.lastMemory.conditionStaleSince[member.UID]
	overdue := stale && s.now.Sub(staleSince) > conditionDelay
	if then := s.judge(g, &written, s.warnings[member.UID]); then.State == Served || (overdue && then.State != Unknown) {
		write.Conditions = []metav1.Condition{then.Condition()}
	}
	s.reportError(s.want(write), member)
}
