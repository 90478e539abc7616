// Package nodeinit publishes each Node's identity, keeps it current, and holds
// the uninitialized taint until the init gate opens.
package nodeinit

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/nodeinit/hook"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
	"github.com/oxideccm/oxide-ccm/internal/watchdog"
)

// workers is enough to keep both Oxide's and the API server's calls in flight.
const workers = 48

var loop = watchdog.NewOxideLoop("node_init")

// Controller looks after every Node.
type Controller struct {
	cfg     *config.Config
	client  kubernetes.Interface
	nodes   corelisters.NodeLister
	index   coreinformers.NodeIndexInformer
	api     *oxideapi.Client
	inv     *inventory.Inventory
	matcher instances.Matcher
	events  *kube.Reporter
	// hook is nil when none is configured.
	hook  *hook.Client
	queue kube.Queue

	mu     sync.Mutex
	states map[string]*state
}

// state is what is remembered of one Node. Losing it costs a few reads and nothing else.
type state struct {
	uid       types.UID
	firstSeen time.Time
	// returnedAt is when the kubelet last came back, perhaps resized. Controller.mu guards it.
	returnedAt time.Time

	// The rest belongs to whichever worker has the Node.

	// written is the resource version of our last write.
	written string
	// missedAt is since when the Node has been Ready with its instance missing.
	missedAt   time.Time
	ephemeral  ephemeralIPs
	hookState  *hookState
	gaugeShare gaugeShare
}

// New returns a Controller. The informer must have instances.Indexers.
func New(cfg *config.Config, client kubernetes.Interface, nodes coreinformers.TypedNodeInformer,
	api *oxideapi.Client, inv *inventory.Inventory, events *kube.Reporter,
) (*Controller, error) {
	c := &Controller{
		cfg: cfg, client: client, nodes: nodes.Lister(), index: nodes.TypedInformer(), api: api, inv: inv, matcher: instances.NewMatcher(inv, cfg.Nodes), events: events,
		hook: hook.NewClient(cfg.NodeInit.Hook), queue: kube.NewQueue("oxide_node_init", loop), states: map[string]*state{},
	}
	inv.OnChange(func(id string) {
		for _, node := range instances.NodesOf(c.index, inv, id) {
			c.queue.Add(node.Name)
		}
	})
	_, err := c.index.AddTypedEventHandler(coreinformers.NodeHandlerFuncs{
		AddFunc: func(node *corev1.Node) {
			c.stateOf(node)
			c.queue.Add(node.Name)
		},
		UpdateFunc: func(old, node *corev1.Node) {
			if kube.Ready(node) && !kube.Ready(old) || node.Status.NodeInfo.BootID != old.Status.NodeInfo.BootID {
				s := c.stateOf(node)
				c.mu.Lock()
				s.returnedAt = time.Now()
				c.mu.Unlock()
			}
			c.queue.Add(node.Name)
		},
		DeleteFunc: func(node coreinformers.DeletedNode) { c.queue.Add(node.GetName()) },
	})
	return c, err
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.queue.Run(ctx, workers, c.sync)
}

// stateOf returns the state kept under the Node's name, which may still be that of an earlier Node of that name.
func (c *Controller) stateOf(node *corev1.Node) *state {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.states[node.Name] == nil {
		c.states[node.Name] = &state{uid: node.UID, firstSeen: time.Now()}
	}
	return c.states[node.Name]
}

func (c *Controller) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.states[name]; s != nil {
		s.gaugeShare.set(gaugeShare{})
		delete(c.states, name)
	}
}

func (c *Controller) nodeCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.states)
}
