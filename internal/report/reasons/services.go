package reasons

const (
	badToken     = "Oxide refuses the token, which has expired or been revoked."
	replaceToken = "Put a new token in the Secret. No restart is needed."
	weakRole     = "The token's user may not change the project's addresses."
	grantRole    = "Give the token's user the limited collaborator role on the project."
	retried      = "It is retried. If it lasts, run `doctor`, which checks the network, the token and the project."
)

// A Service's request.
var (
	InvalidRequest = ServiceEvent.add("InvalidRequest", Fail,
		"An annotation is malformed, conflicts with another or names a pool that cannot serve it, or the Service has too many ports.",
		"Correct the Service.")
	UnknownAnnotation = ServiceEvent.add("UnknownAnnotation", Warn,
		"An `oxide.computer/` annotation has no meaning. The Service gets no new address.",
		"Correct or remove the annotation.")
	ForeignAnnotation = ServiceEvent.add("UnknownAnnotation", Warn,
		"Another provider's annotation asks for a pool or an IP. The Service gets no new address.",
		"Name the pool with `oxide.computer/floating-ip-pool`, or remove the annotation if a public address will do.")
	PublicDespiteAnnotation = ServiceEvent.add("UnknownAnnotation", Warn,
		"Another provider's annotation asks for an internal address, and the pool gives public ones. A present address is kept.",
		"Name a private pool with `oxide.computer/floating-ip-pool`, or remove the annotation if a public address will do.")
	PoolForbidden = ServiceEvent.add("PoolForbidden", Fail,
		"`loadBalancer.pools` does not let the namespace use the pool that the request leads to. A present address is kept.",
		"Name a pool that the namespace may use, or have the cluster's operator allow this one.")
	SharersDisagree = ServiceEvent.add("SharedIPConflict", Fail,
		"Services with one `shared-ip` key ask for different addresses, or one's request is invalid.",
		"Give them the same valid request, or use another key.")
	SharersPortConflict = ServiceEvent.add("SharedIPConflict", Fail,
		"A Service asks to share an address, but has a sharer's port or a reserved one.",
		"Change the port, or use another key.")
	SharerWaitsForNode = ServiceEvent.add("SharedIPConflict", Fail,
		"A Service asks to share an address whose holder is dead, or has one of its ports in use.",
		"It joins once a working Node has all the ports free. Add or fix a Node.")
	SharerUnserved = ServiceEvent.add("SharedIPConflict", Fail,
		"No Node suits all the Services that share an address, so its holder lacks this one's endpoint or does not match its selector.",
		"Run the sharers' pods on a common Node, or use another key.")
	EndpointsWithoutNode = ServiceEvent.add("EndpointsWithoutNode", Warn,
		"Under `externalTrafficPolicy: Local`, no ready endpoint names its Node, so kube-proxy takes none for local.",
		"Give the endpoints a `nodeName`, or set `externalTrafficPolicy: Cluster`.")
	ExternalIPsIgnored = ServiceEvent.add("ExternalIPsIgnored", Warn,
		"`spec.externalIPs` has an address that is neither the Service's nor a Node's. The Service's state does not change for that.",
		"To get that address, move it to the annotation `oxide.computer/floating-ip`. To keep it as it is, name a pool or an address too.")
)

// Getting and releasing an address.
var (
	PoolMissing = ServiceEvent.add("AddressUnavailable", Fail,
		"The pool does not exist or is not linked to the silo, or the Service names none and the silo has no default.",
		"Name a pool that is linked to the silo, or have the rack's operator link one.")
	PoolEmpty = ServiceEvent.add("AddressUnavailable", Fail,
		"The pool has no free address.",
		"Free an address, which `addresses list` helps to find, or have the rack's operator add a range. It is retried.")
	IPRefused = ServiceEvent.add("AddressUnavailable", Fail,
		"The IP that the Service asks for is in no linked pool, or is in use outside the project.",
		"Choose a free IP from a pool that is linked to the silo.")
	NamedAddressMissing = ServiceEvent.add("AddressUnavailable", Fail,
		"The project has no floating IP of the name in `floating-ip-name`.",
		"Correct the name, or create that floating IP.")
	AllocationWithBadToken = ServiceEvent.add("AddressUnavailable", Fail, badToken, replaceToken)
	AllocationWithoutRole  = ServiceEvent.add("AddressUnavailable", Fail, weakRole, grantRole)
	AllocationFailed       = ServiceEvent.add("AddressUnavailable", Fail,
		"Oxide failed, or did not answer.",
		retried)
	TooManyUnused = ServiceEvent.add("AddressUnavailable", Fail,
		"The namespace has as many retained and orphaned addresses as `loadBalancer.maxUnusedPerNamespace` allows.",
		"Name those that it is to have in `oxide.computer/floating-ip`, or have the cluster's operator free some with `addresses release`.")
	AddressTaken = ServiceEvent.add("AddressUnavailable", Fail,
		"The IP that the Service asks for is in use by another Service or the control plane, or belongs to another namespace.",
		"Choose another IP.")
	AddressMadeByHand = ServiceEvent.add("AddressUnavailable", Fail,
		"The IP that the Service asks for is a floating IP that no CCM made.",
		"Choose another IP, or borrow this one with `oxide.computer/floating-ip-name` and `loadBalancer.adoptable`.")
	AddressOfAnotherCluster = ServiceEvent.add("AddressUnavailable", Fail,
		"The address that the Service asks for has another cluster's mark.",
		"If that cluster is gone, run `addresses adopt --from-cluster` with its ID. If it has no use for the address, run `addresses transfer`.")
	AddressNotBorrowable = ServiceEvent.add("AddressUnavailable", Fail,
		"The floating IP in `floating-ip-name` is in use, is another owner's, or is not adoptable.",
		"Name a detached floating IP that you made and that matches `loadBalancer.adoptable`.")
	InheritedOnForeignInstance = ServiceEvent.add("AddressNotInherited", Fail,
		"Oxide's own CCM made the address in the status, and an instance that is no Node has it.",
		"Detach it if it is this Service's. Otherwise recreate the Service, but only after the switch: Oxide's own CCM would delete the address.")
	InheritedBySeveral = ServiceEvent.add("AddressNotInherited", Fail,
		"Oxide's own CCM made the address in the status, and several Services show it.",
		"Recreate all but one of them, but only after the switch: Oxide's own CCM would delete the address. The last then keeps it.")
	MarkMissing = ServiceEvent.add("AddressNotInherited", Fail,
		"The address in the status lacks this cluster's mark, so it does not fail over.",
		"If `clusterID` was changed, restore it or run `addresses adopt`. Otherwise put that mark back in the address's description.")
	AddressOnStranger = ServiceEvent.add("ClusterIDShared", Fail,
		"An address with this Service's mark is on a running instance that is no Node, and the Service's status does not show it.",
		"If another cluster has this `clusterID`, give the newer one its own. Otherwise detach the address, or stop that instance.")
	ProjectUnconfirmed = ServiceEvent.add("ProjectUnconfirmed", Fail,
		"No Node's instance is in the project, or every Node is ignored, so nothing is changed.",
		"Set `oxide.project` or `OXIDE_PROJECT` to the Nodes' project, and use a token of its silo. Check `nodes.ignoreSelector` too.")
	AddressAllocated = ServiceEvent.add("AddressAllocated", Normal,
		"A new address has been allocated.", "")
	AddressInherited = ServiceEvent.add("AddressInherited", Normal,
		"An address has been taken over from Oxide's own CCM.", "")
	AddressReleased = ServiceEvent.add("AddressReleased", Normal,
		"An address that the Service has given up has been deleted, retained or given back.", "")
	AddressReused = ServiceEvent.add("AddressReused", Normal,
		"An orphan has gone back to its Service, or an unused address has been transferred to a Service that names it.", "")
)

// UseSubnet is a remedy for all that comes of floating IPs sharing their holder's ports.
const UseSubnet = "use an external subnet: set `oxide.computer/subnet-pool` in place of any other choice of type, pool or address"

// Placing and moving an address. Placement adds the remedy of each cause that rules a Node out.
var (
	NoEligibleNode = ServiceEvent.add("NoEligibleNode", Fail,
		"No Node can hold the address. The message counts the Nodes by cause, and has a remedy for each. It is placed as soon as one can.",
		"Add a Node that suits the Service.")
	HolderDown = ServiceEvent.add("HolderUnfit", Fail,
		"The holder is down or has no ready endpoint, and no other Node can take the address.",
		"Bring back the holder, or the Service's pod on it. Or add a Node that suits the Service.")
	HolderUnfit = ServiceEvent.add("HolderUnfit", Warn,
		"The address should leave its holder, as in a drain, and no other Node is better.",
		"Fix the holder, or add a Node that suits the Service.")
	PortConflict = ServiceEvent.add("PortConflict", Fail,
		"A Node's floating IPs share their ports, and no Node that suits the Service has this one free. An external subnet has its own.",
		"Add a Node that has the port free.")
	PortSharedWithOthers = ServiceEvent.add("PortConflict", Warn,
		"A pod's `hostPort` or another Service has come to use the Service's port on its holder, and no other Node has it free.",
		"Move or change what is named, or add a Node that has the port free.")
	PrivateBesidePublic = ServiceEvent.add("PrivateBesidePublic", Fail,
		"A private floating IP would share, or does share, its holder with a public address, on which its ports would answer too.",
		"Add a Node with no floating or ephemeral IP.")
	PortIsNodePort = ServiceEvent.add("PortReserved", Fail,
		"The port is another port's node port, which a floating IP would take over on its holder. A Service that had the port first keeps it.",
		"Change the port or that node port, or "+UseSubnet+".")
	PortReserved = ServiceEvent.add("PortReserved", Fail,
		"A floating IP would take over a port that nodes use themselves.",
		"Change the port, edit `loadBalancer.reservedPorts`, or "+UseSubnet+".")
	SyncFailed = ServiceEvent.add("SyncFailed", Fail,
		"A call to Oxide or Kubernetes failed.",
		retried)
	SyncWithBadToken    = ServiceEvent.add("SyncFailed", Fail, badToken, replaceToken)
	SyncWithoutRole     = ServiceEvent.add("SyncFailed", Fail, weakRole, grantRole)
	StatusKeepsChanging = ServiceEvent.add("SyncFailed", Fail,
		"Something else keeps rewriting the Service's status.",
		"Stop the other writer, which the Service's `managedFields` name. Limit another load balancer to a `loadBalancerClass` of its own.")
	FinalizerKeepsVanishing = ServiceEvent.add("SyncFailed", Fail,
		"Something else keeps removing the finalizer, without which the Service gets no address.",
		"Have whatever manages the Service leave `metadata.finalizers` alone.")
	FinalizerKept = ServiceEvent.add("SyncLoadBalancerFailed", Fail,
		"A deleted Service keeps its finalizer, because the project's addresses cannot be read.",
		retried+" Removing the finalizer by hand leaves the address allocated.")
	StuckOnFailedInstance = ServiceEvent.add("AddressStuck", Fail,
		"Oxide will not detach the address from a failed instance.",
		"To free it, stop or delete the instance, or set `loadBalancer.fenceFailedHolder`.")
	StuckOnBusyInstance = ServiceEvent.add("AddressStuck", Fail,
		"Oxide will not detach the address while its instance changes state.",
		"Wait: it is retried until the instance settles. A detach by hand now can make the instance's start fail.")
	StuckOnSled = ServiceEvent.add("AddressStuck", Fail,
		"An attach or a detach has taken 20 s, as when the instance's sled or the rack's switches are unreachable. No traffic gets through.",
		"Only the rack's operator can end this: have them check the instance's sled and the switches. It is retried after a pause.")
	AddressAttached = ServiceEvent.add("AddressAttached", Normal,
		"The address has been attached, and this was no move. A new Service that is served at once gets only the condition `OxideServing`.", "")
	AddressMoved = ServiceEvent.add("AddressMoved", Normal,
		"The address has moved to another holder. The message says why.", "")
)

// The reasons of the condition OxideServing, when no Warning gives one.
var (
	Served = ServiceCondition.add("Served", Normal,
		"The address is on a working holder, as the Service asks.", "")
	Provisioning = ServiceCondition.add("Provisioning", Warn,
		"The Service's first address is being allocated and attached.",
		"If this lasts, check that a CCM leads, and read the Service's events and the leader's log.")
	Moving = ServiceCondition.add("Moving", Warn,
		"The address is on its way to another holder, or back to its own.",
		"If this lasts, check that a CCM leads, and read the Service's events and the leader's log.")
)
