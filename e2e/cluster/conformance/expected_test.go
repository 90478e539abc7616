//go:build cluster

package conformance

// spec is one of upstream's. With no failsBecause it must pass, and none may skip itself.
type spec struct {
	// name is a part of its text that no other's has.
	name string
	// long ones take ten minutes or more.
	long         bool
	failsBecause string
}

// specs are all of test/e2e/network/loadbalancer.go. A spec that upstream adds fails the run until it is listed here.
var specs = []spec{
	{name: "change the type and ports of a TCP service"},
	{name: "change the type and ports of a UDP service"},
	{name: "only allow access from service loadbalancer source ranges"},
	{name: "have session affinity work for LoadBalancer service with Local"},
	{name: "switch session affinity for LoadBalancer service with Local", long: true,
		failsBecause: "it wants replies from several Nodes' pods, and under Local only the holder's pods get traffic"},
	{name: "have session affinity work for LoadBalancer service with Cluster"},
	{name: "switch session affinity for LoadBalancer service with Cluster"},
	{name: "handle load balancer cleanup finalizer"},
	{name: "create LoadBalancer Service without NodePort"},
	{name: "preserve UDP traffic when server pod cycles for a LoadBalancer service on different nodes"},
	{name: "preserve UDP traffic when server pod cycles for a LoadBalancer service on the same nodes"},
	{name: "rolling update with externalTrafficPolicy=Cluster", long: true},
	{name: "rolling update with externalTrafficPolicy=Local", long: true},
	{name: "should work for type=LoadBalancer"},
	{name: "should only target nodes with endpoints"},
	// This passes and proves nothing: it counts distinct replies, and each has a timestamp.
	{name: "should target all nodes with endpoints"},
	{name: "should work from pods"},
}

// addressTypes has the annotation that each run's Services are given, by the name of the user who makes them.
var addressTypes = map[string]map[string]string{
	"floating-ip":     {"oxide.computer/ip-mode": "VIP"},
	"external-subnet": {"oxide.computer/address-type": "external-subnet"},
}
