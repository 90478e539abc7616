package instances

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"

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

// Cached returns the Node's instance as the Inventory has it, or nil. It costs no call.
func Cached(inv *inventory.Inventory, node *corev1.Node) *inventory.Instance {
	for _, key := range Keys(node) {
		if instance := inv.Get(key); instance != nil {
			if key == instance.Id {
				inv.Pin()
			}
			return instance
		}
	}
	return nil
}

// Match returns the Node's instance, or nil. An ID in the cache is enough. A
// name, which may have been reused, or a miss must have been read after since.
func Match(ctx context.Context, inv *inventory.Inventory, node *corev1.Node, since time.Time) (*inventory.Instance, error) {
	keys := Keys(node)
	if instance := Cached(inv, node); instance != nil && slices.Contains(keys, instance.Id) {
		return instance, nil
	}
	if err := inv.Refresh(ctx, since, keys...); err != nil {
		return nil, err
	}
	return Cached(inv, node), nil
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

const byInstance, byProject = "oxide-instance", "oxide-project"

// Indexers are what NodesOf and MatchedElsewhere need of the informer.
var Indexers = coreinformers.NodeIndexers{
	byInstance: func(node *corev1.Node) ([]string, error) { return Keys(node), nil },
	byProject: func(node *corev1.Node) ([]string, error) {
		return strings.Fields(node.Annotations[ProjectIDAnnotation]), nil
	},
}

// MatchedElsewhere reports that Nodes have been matched, but none in this
// project. The token may then be of another silo, whose project and instances have the same names.
func MatchedElsewhere(nodes coreinformers.NodeIndexInformer, projectID string) bool {
	projects := nodes.GetIndexer().ListIndexFuncValues(byProject)
	return len(projects) > 0 && !slices.Contains(projects, projectID)
}

// NodesOf returns the Nodes that may belong to an instance.
func NodesOf(nodes coreinformers.NodeIndexInformer, inv *inventory.Inventory, instanceID string) []*corev1.Node {
	found, _ := nodes.GetTypedIndexer().ByTypedIndex(byInstance, instanceID)
	if instance := inv.Get(instanceID); instance != nil {
		byName, _ := nodes.GetTypedIndexer().ByTypedIndex(byInstance, string(instance.Name))
		found = append(found, byName...)
	}
	return found
}
