package routes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/instances"
	"github.com/oxideccm/oxide-ccm/internal/reasons"
)

// members finds the Nodes' instances. Upstream marks a Node without one NetworkUnavailable, so a
// cache miss is read again, unless the Node has that condition already.
func (r *Routes) members(ctx context.Context, nodes []*corev1.Node) ([]Member, error) {
	if err := r.inv.List(ctx, time.Time{}); err != nil {
		return nil, err
	}
	var missed []string
	for _, node := range nodes {
		if len(node.Spec.PodCIDRs) > 0 && !markedUnrouted(node) && r.matcher.Cached(node) == nil {
			missed = append(missed, instances.Keys(node)...)
		}
	}
	if err := r.inv.Refresh(ctx, time.Now(), missed...); err != nil {
		return nil, err
	}
	members := make([]Member, len(nodes))
	for i, node := range nodes {
		members[i].Node = node
		if cached := r.matcher.Cached(node); cached != nil {
			var err error
			if members[i].Instance, err = r.inv.WithNICs(ctx, cached.Id); err != nil {
				return nil, err
			}
		}
	}
	return members, nil
}

// read makes sure of a reading of the router that began after since and after our last write.
func (r *Routes) read(ctx context.Context, members []Member, since time.Time) error {
	if !r.stale.Load() && r.readAt.After(since) {
		return nil
	}
	// Once found, the router's VPC stays, however the Nodes come and go.
	vpcID := r.network.Router.VpcId
	if vpcID == "" {
		vpcID = MainVPC(members)
	}
	if vpcID == "" && !config.IsID(r.router) {
		return off(reasons.RoutesOffForRouter, "no Node is an instance of the project, so it is not known in which VPC to look for router %s", r.router)
	}
	start := time.Now()
	network, err := ReadNetwork(ctx, r.api, vpcID, r.router)
	if err != nil {
		return err
	}
	r.network, r.table, r.readAt = network, newTable(r.settings.ClusterID, network.Routes), start
	r.stale.Store(false)
	return nil
}
