package placement

// Reason is why a Node is not a good holder, and so why an address moves.
type Reason string

// The Reasons. They are metric label values.
const (
	InstanceDown        Reason = "instance_down"
	NotReady            Reason = "not_ready"
	ProbeFailed         Reason = "probe_failed"
	ProxyUnhealthy      Reason = "proxy_unhealthy"
	WrongMachine        Reason = "wrong_machine"
	Excluded            Reason = "excluded"
	Uninitialized       Reason = "uninitialized"
	Selector            Reason = "selector"
	NoEndpoint          Reason = "no_endpoint"
	NoFamily            Reason = "ip_family"
	Full                Reason = "address_limit"
	PortConflict        Reason = "port_conflict"
	PrivateBesidePublic Reason = "private_beside_public"
	Sibling             Reason = "sibling"
	SharedSled          Reason = "shared_sled"
	NetworkUnavailable  Reason = "network_unavailable"
	Draining            Reason = "draining"
	MakingRoom          Reason = "making_room"
	Drift               Reason = "drift"

	// These keep an address from a Node, but never cause a move.

	PortReserved Reason = "port_reserved"
	Unavailable  Reason = "unavailable"
	OutOfTouch   Reason = "out_of_touch"
	FailsChecks  Reason = "fails_checks"
	Recovering   Reason = "recovering"
	Overloaded   Reason = "overloaded"
)

// wording has what each Reason says of a Node, and what would end it. Only the first word changes in the plural.
// A Reason that ends by itself has no remedy.
var wording = map[Reason]struct{ says, remedy string }{
	InstanceDown:   {"has no running instance", "start a Node's instance"},
	NotReady:       {"is not Ready", "make a Node Ready"},
	OutOfTouch:     {"has an overdue Lease", "restore a kubelet's connection to the API server"},
	ProbeFailed:    {"has stopped answering health checks", "restart a machine that has hung"},
	ProxyUnhealthy: {"has an unhealthy kube-proxy", "fix a Node's kube-proxy"},
	WrongMachine:   {"is the wrong machine", "do as a Node's InstanceMismatch Warning says"},
	Excluded:       {"is excluded from load balancers", "remove a Node's label node.kubernetes.io/exclude-from-external-load-balancers"},
	Uninitialized:  {"is not initialized yet", "fix what a Node's OxideInitialized condition waits for"},
	Selector:       {"does not match the node selector", "label a Node to match"},
	NoEndpoint:     {"has no ready endpoint", "run a ready pod on another Node, or set externalTrafficPolicy: Cluster"},
	NoFamily:       {"lacks the address's IP family", "give a Node's primary NIC that family"},
	Full:           {"has no room for another address", "detach an address from an instance"},
	PortConflict:   {"has the port in use", "change the port"},
	PrivateBesidePublic: {"would have a private floating IP beside a public address",
		"accept the exposure with loadBalancer.mixPrivateAndPublic"},
	Sibling:            {"holds another of the Service's addresses", "lower oxide.computer/address-count, and shorten any list of IPs"},
	SharedSled:         {"shares a sled with another of the Service's addresses", ""},
	NetworkUnavailable: {"has no pod network yet", "fix a Node's network plugin"},
	Draining:           {"is being drained", "uncordon a Node"},
	MakingRoom:         {"is the only Node that can serve another Service", ""},
	Drift:              {"was not where the status said", ""},
	Unavailable:        {"has an instance that cannot take an address now", ""},
	FailsChecks:        {"has just failed a health check", ""},
	Recovering:         {"has only just come back, and the holder may follow", ""},
	Overloaded: {"is likely to be overloaded by this address too, like its last holder, whose kubelet lived on",
		"spread the load with oxide.computer/address-count"},
}

// Explain says what the Reason means of a Node, in words that can follow "because".
func (r Reason) Explain() string {
	switch r {
	case "":
		return ""
	case Drift:
		return "the address " + wording[r].says
	default:
		return "it " + wording[r].says
	}
}

// ProvedDead reports that a holder in this state serves nothing.
func (r Reason) ProvedDead() bool { return r == InstanceDown || r == ProbeFailed || r == WrongMachine }

// Dead reports that a holder in this state is taken to serve nothing.
func (r Reason) Dead() bool { return r.ProvedDead() || r == NotReady }

// Ineligible reports that a Node with this Fault is given no address, not even as a last resort.
func (r Reason) Ineligible() bool {
	return r != "" && r != Draining && r != NetworkUnavailable
}
