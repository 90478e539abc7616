package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/service/port"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// publishedStatus is what a Service's status says. The status is our only durable record of which
// addresses clients know, and of who had a port first.
type publishedStatus struct {
	// addresses are the project's addresses that it lists.
	addresses []*address.Address
	// listed has the Nodes' private addresses in it, with the ports that it was given there. A status from Oxide's own CCM has no ports.
	listed map[listing]port.Set
	// allPorts are those of all its entries, a shared external subnet's included.
	allPorts port.Set
	// lostIPs are the public IPs that it lists and that the project no longer has, as after a deletion by hand.
	lostIPs []netip.Addr
}

// listing is one private address of a Node.
type listing struct {
	node   string
	family oxideapi.Family
}

func (c *cluster) readStatus(entries Ingress) publishedStatus {
	p := publishedStatus{listed: map[listing]port.Set{}}
	var seen oxideapi.Family
	for _, entry := range entries {
		ip, err := netip.ParseAddr(entry.IP)
		if err != nil {
			continue
		}
		a, n, family, ports := c.Addresses.ByIP(ip), c.nodes.byPrivateIP[ip], oxideapi.FamilyOf(ip), request.PortsIn(entry)
		p.allPorts = p.allPorts.Union(ports)
		switch {
		case a != nil:
			if !slices.Contains(p.addresses, a) {
				p.addresses = append(p.addresses, a)
			}
		case n != nil:
			on := listing{n.Name, family}
			p.listed[on] = p.listed[on].Union(ports)
		case seen&family == 0 || len(ports) == 0:
			// A later entry that has ports is the private address of a deleted Node.
			p.lostIPs = append(p.lostIPs, ip)
		}
		seen |= family
	}
	return p
}

// lists reports that it has the private address in that family of the Node, which may be nil.
func (p publishedStatus) lists(n *Node, family oxideapi.Family) (listed bool) {
	if n != nil {
		_, listed = p.listed[listing{n.Name, family}]
	}
	return listed
}

// listings returns the keys of listed, in order.
func (p publishedStatus) listings() []listing {
	return slices.SortedFunc(maps.Keys(p.listed), func(a, b listing) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.family, b.family))
	})
}

// families are those of all the entries that lead somewhere.
func (p publishedStatus) families() (families oxideapi.Family) {
	for _, a := range p.addresses {
		families |= a.Family()
	}
	for on := range p.listed {
		families |= on.family
	}
	return families
}

// has reports that it lists the address, which may be nil.
func (p publishedStatus) has(a *address.Address) bool { return slices.Contains(p.addresses, a) }
