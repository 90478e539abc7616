// Package outofservice taints a Node whose instance is shut down, so that
// Kubernetes frees its pods and volumes, and lifts that taint again.
package outofservice

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/heartbeat"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/metrics"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
	"github.com/oxideccm/oxide-ccm/internal/watchdog"
)

// taintValue tells our taint from an operator's, which we never remove.
const taintValue = "oxide-instance-down"

const (
	workers = 4
	// leaseCheckEvery is how often the cached Lease of a shut down instance's kubelet is looked at.
	leaseCheckEvery = time.Second
)

type action string

const (
	none   action = ""
	add    action = "add"
	remove action = "remove"
)

var changes = metrics.CounterBy("oxide_node_out_of_service_total", "Changes to Nodes' out-of-service taints.", "action", add, remove)

var loop = watchdog.NewOxideLoop("out_of_service")

// Controller keeps the taint.
type Controller struct {
	// enabled governs adding only: turning it off must not strand a tainted Node.
	enabled    bool
	client     kubernetes.Interface
	nodes      corelisters.NodeLister
	inv        *inventory.Inventory
	matcher    instances.Matcher
	heartbeats *heartbeat.Tracker
	events     *kube.Reporter
	queue      kube.Queue
}

// New returns a Controller. The informer must have instances.Indexers.
func New(enabled bool, client kubernetes.Interface, nodes coreinformers.TypedNodeInformer,
	inv *inventory.Inventory, matcher instances.Matcher, heartbeats *heartbeat.Tracker, events *kube.Reporter,
) (*Controller, error) {
	c := &Controller{
		enabled: enabled, client: client, nodes: nodes.Lister(), inv: inv, matcher: matcher, heartbeats: heartbeats, events: events,
		queue: kube.NewQueue("oxide_out_of_service", loop),
	}
	consider := func(node *corev1.Node) {
		if decide(enabled, node, matcher.Cached(node)) != none {
			c.queue.Add(node.Name)
		}
	}
	informer := nodes.TypedInformer()
	inv.OnChange(func(id string) {
		for _, node := range instances.NodesOf(informer, inv, id) {
			consider(node)
		}
	})
	_, err := informer.AddTypedEventHandler(coreinformers.NodeHandlerFuncs{
		AddFunc:    consider,
		UpdateFunc: func(_, node *corev1.Node) { consider(node) },
	})
	return c, err
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.queue.Run(ctx, workers, c.sync)
}

func ours(taint corev1.Taint) bool {
	return taint.Key == corev1.TaintNodeOutOfService && taint.Value == taintValue
}

func decide(enabled bool, node *corev1.Node, match instances.Match) action {
	instance := match.Own()
	switch {
	case slices.ContainsFunc(node.Spec.Taints, ours):
		if kube.Ready(node) || match.Disowned() || (instance != nil && !instance.ShutDown()) {
			return remove
		}
	case !enabled || instance == nil || match.By != instances.ByProviderID:
	case !kube.Ready(node) && instance.ShutDown() && !kube.HasTaint(node, corev1.TaintNodeOutOfService):
		return add
	}
	return none
}

func (c *Controller) sync(ctx context.Context, name string) error {
	node, err := c.nodes.Get(name)
	if err != nil {
		return err
	}
	match := c.matcher.Cached(node)
	if decide(c.enabled, node, match) == add {
		// The taint force-detaches volumes, which would corrupt them under a live VM.
		if silent, err := c.awaitSilence(ctx, node, match.Instance); !silent {
			return err
		}
		if match.Instance, err = c.inv.Read(ctx, match.Instance.Id); err != nil {
			return err
		}
	}
	act := decide(c.enabled, node, match)
	if act == none {
		return nil
	}
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), ours)
	if act == add {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: taintValue, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.Now())})
	}
	if _, err := (kube.NodePatch{Taints: taints}).Apply(ctx, c.client, node); err != nil {
		return fmt.Errorf("writing the out-of-service taint: %w", err)
	}
	changes.WithLabelValues(string(act)).Inc()
	if act == add {
		c.events.Warn(node, reasons.OutOfService.Warningf("Instance %s is %s, so the Node is marked out of service", match.Instance.Name, match.Instance.RunState))
	} else {
		c.events.Note(node, reasons.BackInService, "The Node's machine is not shut down, so the out-of-service taint is lifted")
	}
	return nil
}

// awaitSilence reports whether the kubelet is silent, and otherwise has the Node looked at again.
func (c *Controller) awaitSilence(ctx context.Context, node *corev1.Node, instance *inventory.Instance) (bool, error) {
	if !c.heartbeats.Renewing(node.Name) {
		if renewing, err := c.heartbeats.RenewingNow(ctx, node.Name); err != nil || !renewing {
			return err == nil, err
		}
	}
	// A kubelet that shut down with its instance leaves a Lease that is fresh for a while.
	if since := instance.TimeRunStateUpdated; since != nil && time.Since(*since) > heartbeat.KubeletLeaseDuration {
		c.events.Standing(node, reasons.OutOfServiceWithheld.Warningf("Instance %s is %s, but the kubelet still renews its Lease, so the Node is not marked out of service", instance.Name, instance.RunState))
	}
	c.queue.AddAfter(node.Name, leaseCheckEvery)
	return false, nil
}
