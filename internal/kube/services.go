package kube

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// The conditions that we keep on Services.
const (
	ServingCondition  = "OxideServing"
	FirewallCondition = "OxideFirewallOpen"
)

// NoConditions has a ServicePatch remove both.
var NoConditions = []metav1.Condition{{Type: ServingCondition}, {Type: FirewallCondition}}

// ServiceCondition returns the Service's condition of that type, or the zero value.
func ServiceCondition(service *corev1.Service, conditionType string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(service.Status.Conditions, conditionType), metav1.Condition{})
}

// HasOurConditions reports whether the Service has a condition of ours.
func HasOurConditions(service *corev1.Service) bool {
	return ServiceCondition(service, ServingCondition).Type != "" || ServiceCondition(service, FirewallCondition).Type != ""
}

// NewServiceCondition returns a condition whose message is one line, and the same for each report of one fault.
func NewServiceCondition(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: OneLine(Stable(message), maxMessageRunes)}
}

// HasServiceCondition reports that the Service's condition says just that. One with no Status stands for its absence.
func HasServiceCondition(service *corev1.Service, want metav1.Condition) bool {
	has := ServiceCondition(service, want.Type)
	return has.Status == want.Status && has.Reason == want.Reason && has.Message == want.Message
}

// ServicePatch is a change to one version of a Service.
type ServicePatch struct {
	// Ingress and Finalizers each replace the list unless nil.
	Ingress    *[]corev1.LoadBalancerIngress
	Finalizers []string
	// Conditions are set, or removed if they have no Status. Others' conditions stay.
	Conditions []metav1.Condition
	// AnyVersion applies it even if the Service has been edited since. It does not go with Conditions, which are written as a whole list.
	AnyVersion bool
}

// timePerPort allows for the API server, which takes seconds over any write to a Service with 10,000 ports.
const timePerPort = 2 * time.Millisecond

// ServiceTimeout bounds a call that reads or writes the Service.
func ServiceTimeout(service *corev1.Service) time.Duration {
	return Timeout + time.Duration(len(service.Spec.Ports))*timePerPort
}

// Apply fails with a conflict if the Service has changed since: its ports may have, or it may have been deleted and come back.
// It writes to the status subresource, which takes finalizers too. So the CCM needs no right to edit a Service's spec.
func (p ServicePatch) Apply(ctx context.Context, client kubernetes.Interface, service *corev1.Service) (*corev1.Service, error) {
	var body struct {
		Metadata struct {
			UID             types.UID `json:"uid,omitempty"`
			ResourceVersion string    `json:"resourceVersion,omitempty"`
			Finalizers      []string  `json:"finalizers,omitzero"`
		} `json:"metadata"`
		Status struct {
			LoadBalancer struct {
				Ingress *[]corev1.LoadBalancerIngress `json:"ingress,omitzero"`
			} `json:"loadBalancer"`
			Conditions []metav1.Condition `json:"conditions,omitzero"`
		} `json:"status"`
	}
	body.Metadata.Finalizers, body.Status.LoadBalancer.Ingress = p.Finalizers, p.Ingress
	if p.AnyVersion {
		body.Metadata.UID = service.UID
	} else {
		body.Metadata.ResourceVersion = service.ResourceVersion
	}
	conditions := append([]metav1.Condition{}, service.Status.Conditions...)
	for _, condition := range p.Conditions {
		if condition.Status == "" {
			meta.RemoveStatusCondition(&conditions, condition.Type)
		} else {
			meta.SetStatusCondition(&conditions, condition)
		}
		body.Status.Conditions = conditions
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ServiceTimeout(service))
	defer cancel()
	return client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, data, metav1.PatchOptions{}, "status")
}

// HasIngress reports that the Service's status has exactly those entries.
func HasIngress(service *corev1.Service, entries []corev1.LoadBalancerIngress) bool {
	return slices.EqualFunc(service.Status.LoadBalancer.Ingress, entries, func(a, b corev1.LoadBalancerIngress) bool {
		return a.IP == b.IP && a.Hostname == b.Hostname && ptr.Equal(a.IPMode, b.IPMode) &&
			slices.EqualFunc(a.Ports, b.Ports, func(a, b corev1.PortStatus) bool { return a.Port == b.Port && a.Protocol == b.Protocol })
	})
}
