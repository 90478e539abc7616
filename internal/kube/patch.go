package kube

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// patchTimeout outlasts the slowest admission webhook. Without it, client-go would go on repeating a
// throttled write for minutes, and its loop would look wedged.
const patchTimeout = 45 * time.Second

// Edits are changes to labels or annotations; nil removes a key.
type Edits map[string]*string

// Set records an edit unless current already agrees. An empty value removes the key.
func (e *Edits) Set(current map[string]string, key, value string) {
	if current[key] == value {
		return
	}
	if *e == nil {
		*e = Edits{}
	}
	(*e)[key] = nil
	if value != "" {
		(*e)[key] = &value
	}
}

// NodePatch is a change to one version of a Node. The API server takes its
// spec fields or its status fields in one write, never both.
type NodePatch struct {
	Labels, Annotations Edits

	ProviderID string
	// Taints replaces the list unless nil.
	Taints []corev1.Taint

	// Addresses replaces the list unless nil.
	Addresses []corev1.NodeAddress
	Condition *corev1.NodeCondition
}

type patchedAddress struct {
	Type      corev1.NodeAddressType `json:"type,omitempty"`
	Address   string                 `json:"address,omitempty"`
	Directive string                 `json:"$patch,omitempty"`
}

type patchedCondition struct {
	corev1.NodeCondition
	// Message is always sent, or an old one would survive the merge.
	Message string `json:"message"`
}

type nodePatchBody struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		Labels          Edits  `json:"labels,omitempty"`
		Annotations     Edits  `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ProviderID string         `json:"providerID,omitempty"`
		Taints     []corev1.Taint `json:"taints,omitzero"`
	} `json:"spec,omitzero"`
	Status struct {
		Addresses  []patchedAddress   `json:"addresses,omitempty"`
		Conditions []patchedCondition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

// Apply writes the patch, or fails with a conflict if the Node has changed
// since, so that others' edits survive. An empty patch costs no write.
func (p NodePatch) Apply(ctx context.Context, client kubernetes.Interface, node *corev1.Node) (*corev1.Node, error) {
	hasSpec := p.ProviderID != "" || p.Taints != nil
	if !hasSpec && p.Addresses == nil && p.Condition == nil && len(p.Labels)+len(p.Annotations) == 0 {
		return node, nil
	}
	var body nodePatchBody
	body.Metadata.ResourceVersion, body.Metadata.Labels, body.Metadata.Annotations = node.ResourceVersion, p.Labels, p.Annotations
	body.Spec.ProviderID, body.Spec.Taints = p.ProviderID, p.Taints
	if p.Addresses != nil {
		for _, address := range p.Addresses {
			body.Status.Addresses = append(body.Status.Addresses, patchedAddress{Type: address.Type, Address: address.Address})
		}
		// Addresses merge by type, which would mangle two of one type.
		body.Status.Addresses = append(body.Status.Addresses, patchedAddress{Directive: "replace"})
	}
	if p.Condition != nil {
		body.Status.Conditions = []patchedCondition{{*p.Condition, p.Condition.Message}}
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	var subresources []string
	if !hasSpec {
		subresources = []string{"status"}
	}
	ctx, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	return client.CoreV1().Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresources...)
}
