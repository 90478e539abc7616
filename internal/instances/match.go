package instances

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
)

// Keys returns the IDs and names by which a Node may find its instance, best first.
func Keys(node *corev1.Node) []string {
	if node.Spec.ProviderID != "" {
		if id := ID(node); id != "" {
			return []string{id}
		}
		return nil
	}
	var keys []string
	if id := SystemUUID(node); id != "" {
		keys = append(keys, id)
	}
	// An instance's name has no dot, so of a Node's name and its first label only one can match.
	if label, _, _ := strings.Cut(node.Name, "."); config.IsName(label) {
		keys = append(keys, label)
	}
	return keys
}

// SystemUUID returns the instance ID that the kubelet read from its firmware, or "".
func SystemUUID(node *corev1.Node) string {
	if id := strings.ToLower(strings.TrimSpace(node.Status.NodeInfo.SystemUUID)); config.IsID(id) {
		return id
	}
	return ""
}

// Matcher finds Nodes' instances in the Inventory.
type Matcher struct {
	inv *inventory.Inventory
}

// NewMatcher returns a Matcher.
func NewMatcher(inv *inventory.Inventory) Matcher {
	return Matcher{inv}
}

// Cached returns the Node's instance as the Inventory has it, or nil. It costs no call.
func (m Matcher) Cached(node *corev1.Node) *inventory.Instance {
	for _, key := range Keys(node) {
		if instance := m.inv.Get(key); instance != nil {
			if key == instance.Id {
				m.inv.Pin()
			}
			return instance
		}
	}
	return nil
}

// Read returns the Node's instance, or nil. An ID in the cache is enough. A
// name, which may have been reused, or a miss must have been read after since.
func (m Matcher) Read(ctx context.Context, node *corev1.Node, since time.Time) (*inventory.Instance, error) {
	keys := Keys(node)
	if instance := m.Cached(node); instance != nil && slices.Contains(keys, instance.Id) {
		return instance, nil
	}
	if err := m.inv.Refresh(ctx, since, keys...); err != nil {
		return nil, err
	}
	return m.Cached(node), nil
}

// ProjectConfirmed reports a sign that the Inventory shows the cluster's own
// project, not one of the same name in another silo: some Node's instance is in it.
func ProjectConfirmed(inv *inventory.Inventory, nodes []*corev1.Node) bool {
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		id := ID(node)
		return id != "" && inv.Get(id) != nil
	})
}

// MatchedIn reports that the Node was matched in that project.
func MatchedIn(node *corev1.Node, projectID string) bool {
	return projectID != "" && node.Annotations[ProjectIDAnnotation] == projectID
}
