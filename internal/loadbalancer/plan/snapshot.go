package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses"
	"github.com/oxideccm/oxide-ccm/internal/loadbalancer/placement"
	"github.com/oxideccm/oxide-ccm/internal/ownership"
)

// Snapshot is all that Plan knows of the cluster and the project.
type Snapshot struct {
	Settings  config.LoadBalancer
	ClusterID string
	// Project is the zero value until its instances have been listed.
	Project inventory.Project
	// StartedAt is when this process began to plan.
	StartedAt time.Time

	// Nodes are those with a providerID of ours.
	Nodes []Node
	// NodesInDoubt is instances.InDoubt of them.
	NodesInDoubt bool
	// Services may include others than ours, which are ignored.
	Services []*corev1.Service
	// EndpointSlices, by their Service, are needed only for externalTrafficPolicy: Local.
	EndpointSlices map[types.NamespacedName][]*discoveryv1.EndpointSlice
	Addresses      addresses.Snapshot
	// DeletedInstances are the IDs of instances that are gone, but that an address still names as its holder.
	DeletedInstances sets.Set[string]

	// Jobs are those that are running, and those whose last try failed.
	Jobs map[JobKey]Job
}

// Node is a Node and what is known of its machine.
type Node struct {
	*corev1.Node
	// Instance is nil when it has been deleted.
	Instance *inventory.Instance
	// Disowned means that the Node is mismatched or ignored, so Instance is some other machine.
	Disowned bool
	// Silent means that its kubelet has stopped renewing its Lease, while others have not.
	Silent bool
	// LeaseOverdue means that its Lease is overdue, even if the control plane is at fault.
	LeaseOverdue bool
	// AttachBackoff means that Oxide recently refused to attach an address to it.
	AttachBackoff bool

	// fault is what makes it a poor holder for every Service, if anything. readCluster sets it.
	fault placement.Reason
}

// Memory is what one pass hands to the next. The zero value is always safe: it costs at most a
// repeated wait, or a less exact event.
type Memory struct {
	moves map[ownership.Owner]moveMemory
	// deletionSeenAt is when a pass first saw each deleted Service with no allocation running.
	deletionSeenAt map[types.UID]time.Time
	// fencingEndedAt is, by Node name, when we gave up trying to stop its failed instance.
	fencingEndedAt map[string]time.Time
}

// moveMemory is the progress of one group's move, which may take several passes.
type moveMemory struct {
	cause Cause
	// from is the holder that the move began at.
	from string
	// announced is the target that has stood in the status since announcedAt.
	announced   string
	announcedAt time.Time
}
