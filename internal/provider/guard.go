package provider

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/transport"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/oxideccm/oxide-ccm/internal/instances"
)

// guardedBuilder makes the clients of upstream's controllers. Their only update
// of a Node lifts its taint, and after a conflict is repeated on whichever Node
// has that name by then. If the Node has been replaced meanwhile, the new one must not
// lose its taint because the old one passed the gate, nor be deleted in the old one's place.
type guardedBuilder struct {
	cloudprovider.ControllerClientBuilder
	instances  *instances.Instances
	writeGuard transport.WrapperFunc
}

func (b guardedBuilder) ClientOrDie(name string) kubernetes.Interface {
	access := b.ConfigOrDie(name)
	access.Wrap(b.writeGuard)
	// The suffix shows, in an audit log and to a test, that a call of upstream's came through here.
	access.UserAgent += " guarded"
	return guardedClient{kubernetes.NewForConfigOrDie(access), b.instances}
}

type guardedClient struct {
	kubernetes.Interface
	instances *instances.Instances
}

func (c guardedClient) CoreV1() typedcorev1.CoreV1Interface {
	return guardedCore{c.Interface.CoreV1(), c.instances}
}

type guardedCore struct {
	typedcorev1.CoreV1Interface
	instances *instances.Instances
}

func (c guardedCore) Nodes() typedcorev1.NodeInterface {
	return guardedNodes{c.CoreV1Interface.Nodes(), c.instances}
}

type guardedNodes struct {
	typedcorev1.NodeInterface
	instances *instances.Instances
}

func (n guardedNodes) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	options.Preconditions = &metav1.Preconditions{UID: new(n.instances.ConfirmedGoneUID(name))}
	return n.NodeInterface.Delete(ctx, name, options)
}

func (n guardedNodes) Update(ctx context.Context, node *corev1.Node, options metav1.UpdateOptions) (*corev1.Node, error) {
	if !instances.Released(node) || instances.ID(node) != node.Annotations[instances.InstanceIDAnnotation] {
		return nil, fmt.Errorf("node %s was replaced while its taint was being lifted", node.Name)
	}
	return n.NodeInterface.Update(ctx, node, options)
}

// Patch spares the write of nothing that upstream makes for a Node with two addresses of one type.
func (n guardedNodes) Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (*corev1.Node, error) {
	if string(data) == "{}" {
		return n.Get(ctx, name, metav1.GetOptions{ResourceVersion: "0"})
	}
	return n.NodeInterface.Patch(ctx, name, kind, data, options, subresources...)
}
