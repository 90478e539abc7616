package placement

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

const addressLimit = 3

// cluster is a model that obeys each Decision, and judges them by rules of its own.
type cluster struct {
	*rand.Rand
	nodes  []Node
	groups []Group
	serial int
}

func (c *cluster) newNode() {
	c.serial++
	c.nodes = append(c.nodes, Node{Name: fmt.Sprint("n", c.serial), IPv4: true, IPv6: c.IntN(2) == 0, Labels: labels.Set{"tier": fmt.Sprint(c.IntN(2))}})
}

func (c *cluster) ports() []Port {
	choices := append(tcp(22, 80, 80, 443, 443, 53, 8080, 8443), Port{"UDP", 53})
	return slices.Compact([]Port{choices[c.IntN(len(choices))], choices[1+c.IntN(len(choices)-1)]})
}

func (c *cluster) newGroup() {
	c.serial++
	nat := c.IntN(5) > 0
	group := Group{ID: fmt.Sprint("s", c.serial), Ports: c.ports(), Addresses: []Address{{NAT: nat}}}
	if c.IntN(4) == 0 {
		group.Addresses = append(group.Addresses, Address{NAT: nat, IPv6: true})
	}
	if c.IntN(4) == 0 {
		group.Selectors = []labels.Selector{labels.SelectorFromSet(labels.Set{"tier": "1"})}
	}
	c.groups = append(c.groups, group)
}

func (c *cluster) change() {
	n, s := c.IntN(len(c.nodes)), c.IntN(len(c.groups))
	switch c.IntN(10) {
	case 0:
		c.newNode()
	case 1, 2:
		c.newGroup()
	case 3, 4:
		faults := []Reason{"", "", "", InstanceDown, NotReady, Silent, Draining, Draining, Excluded}
		c.nodes[n].Fault = faults[c.IntN(len(faults))]
	case 5:
		c.nodes[n].InTransition = c.IntN(3) == 0
	case 6:
		c.groups[s].Ports = c.ports()
	case 7:
		c.groups[s].Endpoints = []sets.Set[string]{nil, sets.New[string](), sets.New(c.nodes[n].Name, c.nodes[0].Name)}[c.IntN(3)]
	case 8:
		if len(c.groups) > 1 {
			c.groups = slices.Delete(c.groups, s, s+1)
		}
	case 9:
		attach(&c.groups[s], "")
	}
}

func attach(group *Group, node string) {
	group.Attached = nil
	for i := range group.Addresses {
		if group.Addresses[i].On = node; node != "" {
			group.Attached = append(group.Attached, node)
		}
	}
}

func (c *cluster) countRoom() {
	for i := range c.nodes {
		n := &c.nodes[i]
		n.NATRoom, n.RoutedRoom = addressLimit, addressLimit
		for _, group := range c.groups {
			if room := &n.RoutedRoom; group.Addresses[0].On == n.Name {
				if group.Addresses[0].NAT {
					room = &n.NATRoom
				}
				*room -= len(group.Addresses)
			}
		}
	}
}

// suits reports whether the Node could serve the Group, ports and room aside.
func suits(n Node, group Group) bool {
	return (n.Fault == "" || n.Fault == Draining) && (n.IPv6 || len(group.Addresses) == 1) &&
		(group.Endpoints == nil || group.Endpoints.Has(n.Name)) && (group.Selectors == nil || group.Selectors[0].Matches(n.Labels))
}

// conflicts reports whether another Group's status has one of the Group's ports on the Node.
func (c *cluster) conflicts(group Group, node string) bool {
	return group.Addresses[0].NAT && slices.ContainsFunc(c.groups, func(other Group) bool {
		_, listed := other.StatusPorts[node]
		_, shared := CommonPort(group.Ports, other.Ports)
		return listed && shared && other.ID != group.ID
	})
}

func (c *cluster) node(name string) Node {
	return c.nodes[slices.IndexFunc(c.nodes, func(n Node) bool { return n.Name == name })]
}

func forbidden(group Group) bool {
	return group.Addresses[0].NAT && slices.ContainsFunc(group.Ports, reserved)
}

// step places once and obeys. It reports whether anything changed.
func (c *cluster) step(t *testing.T) (changed bool) {
	c.countRoom()
	decisions := Place(c.nodes, c.groups, reserved)
	shuffled := slices.Clone(c.nodes)
	c.Shuffle(len(shuffled), reflect.Swapper(shuffled))
	if again := Place(shuffled, c.groups, reserved); !reflect.DeepEqual(decisions, again) {
		t.Fatalf("the order of the Nodes matters:\n%+v\n%+v", decisions, again)
	}
	for i, d := range decisions {
		group := c.groups[i]
		holder := group.Addresses[0].On
		if d.Node != holder && d.Node != "" && (!suits(c.node(d.Node), group) || c.node(d.Node).InTransition) {
			t.Fatalf("%+v is sent to unfit %+v", group, c.node(d.Node))
		}
		if holder == "" || d.Node == holder {
			continue
		}
		_, unedited := group.StatusPorts[holder]
		unedited = unedited && slices.Equal(group.StatusPorts[holder], group.Ports)
		mayBeWithdrawn := forbidden(group) || !unedited && c.conflicts(group, holder)
		if healthy := suits(c.node(holder), group) && c.node(holder).Fault == ""; !mayBeWithdrawn && (healthy || d.Node == "") {
			t.Fatalf("needless move of %+v: %+v", group, d)
		}
	}
	for i, d := range decisions {
		group := &c.groups[i]
		holder, listed := group.Addresses[0].On, group.StatusPorts
		attach(group, d.Node)
		if group.StatusPorts = nil; d.Node != "" && group.Addresses[0].NAT {
			group.StatusPorts = map[string][]Port{d.Node: group.Ports}
		}
		changed = changed || d.Node != holder || !reflect.DeepEqual(listed, group.StatusPorts)
	}
	c.checkSafe(t)
	return changed
}

func (c *cluster) checkSafe(t *testing.T) {
	c.countRoom()
	for _, n := range c.nodes {
		if n.NATRoom < 0 || n.RoutedRoom < 0 {
			t.Fatalf("%s is over its limit", n.Name)
		}
	}
	for _, group := range c.groups {
		if holder := group.Addresses[0].On; holder != "" && (c.conflicts(group, holder) || forbidden(group)) {
			t.Fatalf("%+v has a shared or reserved port", group)
		}
	}
}

// checkSettled fails if a Group without a good holder could have one.
func (c *cluster) checkSettled(t *testing.T) {
	for _, group := range c.groups {
		if holder := group.Addresses[0].On; forbidden(group) || holder != "" && suits(c.node(holder), group) && c.node(holder).Fault == "" {
			continue
		}
		for _, n := range c.nodes {
			room := map[bool]int{true: n.NATRoom, false: n.RoutedRoom}[group.Addresses[0].NAT]
			if suits(n, group) && n.Fault == "" && !n.InTransition && room >= len(group.Addresses) && !c.conflicts(group, n.Name) {
				t.Fatalf("%+v waits although %+v would do", group, n)
			}
		}
	}
}

func TestRandomClustersShareNoPortPassNoLimitAndMoveNothingNeedlessly(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := &cluster{Rand: rand.New(rand.NewPCG(seed, 0))}
			for range 1 + c.IntN(4) {
				c.newNode()
			}
			for range 1 + c.IntN(8) {
				c.newGroup()
			}
			for range 40 {
				for rounds := 0; c.step(t); rounds++ {
					if rounds > len(c.groups)+1 {
						t.Fatal("placement does not settle")
					}
				}
				c.checkSettled(t)
				for range 1 + c.IntN(3) {
					c.change()
				}
			}
		})
	}
}
