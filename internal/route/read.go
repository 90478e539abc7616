package route

import (
	"cmp"
	"context"
	"slices"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// Member is a Node whose routes and NetworkUnavailable condition we keep.
type Member struct {
	Node *corev1.Node
	// Instance has its NICs. It is nil if the project has none for the Node, or if the Node is Mismatched.
	Instance *inventory.Instance
	// Mismatched means that the Node is another machine than its name or providerID says.
	Mismatched bool
	// Ignored means that it is a Member only until the condition by which we keep pods off it is taken back.
	Ignored bool
	// Err is why the instance or its NICs could not be read.
	Err error
}

func (m Member) nic() oxideapi.NIC {
	if m.Instance == nil {
		return oxideapi.NIC{}
	}
	return m.Instance.PrimaryNIC()
}

// MainVPC returns the ID of the VPC that has most of the members' primary NICs, or "".
func MainVPC(members []Member) (home string) {
	counts := map[string]int{}
	for _, member := range members {
		if id := member.nic().VPCID; id != "" {
			counts[id]++
			if counts[id] > counts[home] {
				home = id
			}
		}
	}
	return home
}

// Network is one reading of the router and its surroundings.
type Network struct {
	Router  oxide.VpcRouter
	Routes  []oxideapi.Route
	Subnets []oxide.VpcSubnet
	// SubnetsErr is why Subnets is empty. Only a Warning depends on them.
	SubnetsErr error
}

// ReadNetwork reads a custom router, by ID or by its name in the members' VPC. known is the router as it was last read, if ever.
// If the operator must fix something first, the error is a reasons.Warning.
func ReadNetwork(ctx context.Context, api *oxideapi.Client, nameOrID string, members []Member, known oxide.VpcRouter) (Network, error) {
	// Once found, the router's VPC stays, however the Nodes come and go.
	vpcID := cmp.Or(known.VpcId, MainVPC(members))
	if vpcID == "" && !config.IsID(nameOrID) {
		if i := slices.IndexFunc(members, func(m Member) bool { return m.Err != nil }); i >= 0 {
			return Network{}, members[i].Err
		}
		return Network{}, off(reasons.RoutesOffForRouter, "no Node's NIC shows in which VPC to look for router %s", nameOrID)
	}
	router, err := api.Router(ctx, vpcID, nameOrID)
	switch {
	case oxideapi.IsNotFound(err):
		return Network{}, off(reasons.RoutesOffForRouter,
			"routes.router %s is not a router of the Nodes' VPC, or the token cannot see it", nameOrID)
	case err != nil && known.Id == "":
		return Network{}, err
	case err != nil:
		router = &known
	case router.Kind != oxide.VpcRouterKindCustom:
		return Network{}, off(reasons.RoutesOffForRouter, "routes.router %s is not a custom router, and only those take routes", nameOrID)
	}
	network := Network{Router: *router}
	network.Subnets, network.SubnetsErr = api.VPCSubnets(ctx, router.VpcId)
	network.Routes, err = api.Routes(ctx, router.Id)
	return network, err
}
