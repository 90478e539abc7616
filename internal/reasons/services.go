package reasons

// A Service's request.
var (
	InvalidRequest = ServiceEvent.add("InvalidRequest", Fail,
		"An annotation is malformed, or conflicts with another. Any present address is kept.",
		"Correct the Service's annotations.")
	UnknownAnnotation = ServiceEvent.add("UnknownAnnotation", Warn,
		"An `oxide.computer/` annotation has no meaning. Meanwhile the address is not replaced.",
		"Correct or remove the annotation.")
	SharersDisagree = ServiceEvent.add("SharedIPConflict", Fail,
		"Services with one `shared-ip` key ask for different addresses, or one's request is invalid.",
		"Give them the same valid request, or use another key.")
	SharersPortConflict = ServiceEvent.add("SharedIPConflict", Fail,
		"A Service asks to share an address, but has a sharer's port or a reserved one.",
		"Change the port, or use another key.")
	SharerWaitsForNode = ServiceEvent.add("SharedIPConflict", Fail,
		"A Service asks to share an address whose holder is dead, or has one of its ports in use.",
		"It joins once a working Node has all the ports free. Add or fix a Node.")
	EndpointsWithoutNode = ServiceEvent.add("EndpointsWithoutNode", Warn,
		"Under `externalTrafficPolicy: Local`, no ready endpoint names its Node.",
		"Unless every Node serves it, set `oxide.computer/node-selector`.")
)

// Getting and releasing an address.
var (
	AllocationFailed = ServiceEvent.add("AddressUnavailable", Fail,
		"The pool is missing or empty, the named floating IP does not exist, or the token may not allocate.",
		"It is retried. Check the annotations, the pool and the token's role.")
	AddressTaken = ServiceEvent.add("AddressUnavailable", Fail,
		"The IP that the Service asks for is already allocated.",
		"Choose another, or for a floating IP that you made, use `oxide.computer/floating-ip-name`.")
	AddressNotBorrowable = ServiceEvent.add("AddressUnavailable", Fail,
		"The floating IP in `floating-ip-name` is in use, is another owner's, or is not adoptable.",
		"Name a detached floating IP that you made and that matches `loadBalancer.adoptable`.")
	InheritedOnForeignInstance = ServiceEvent.add("AddressNotInherited", Fail,
		"Oxide's own CCM made the address in the status, and an instance that is no Node has it.",
		"Detach it if it is this Service's, or else recreate the Service.")
	InheritedBySeveral = ServiceEvent.add("AddressNotInherited", Fail,
		"Oxide's own CCM made the address in the status, and several Services show it.",
		"Recreate all but one of them, which will then keep it.")
	MarkMissing = ServiceEvent.add("AddressNotInherited", Fail,
		"The address in the status lacks this cluster's mark.",
		"Restore `clusterID`, put that mark in the address's description, or recreate the Service.")
	NodesUnconfirmed = ServiceEvent.add("NodesUnconfirmed", Fail,
		"Some Nodes are mismatched and no Node's systemUUID is an instance's ID, or every Node is ignored. The addresses are left where they are.",
		"If the Nodes are their instances, set `nodes.trustNames: true`. Check `nodes.ignoreSelector` too.")
	ProjectUnconfirmed = ServiceEvent.add("ProjectUnconfirmed", Fail,
		"No Node's instance is in the project, so nothing is changed.",
		"Set `oxide.project` or `OXIDE_PROJECT` to the Nodes' project, and use a token of its silo.")
	SyncFailed = ServiceEvent.add("SyncFailed", Fail,
		"A call to Oxide or Kubernetes failed.",
		"It is retried. If it lasts, check the token's role and the network, or run `doctor`.")
	StatusKeepsChanging = ServiceEvent.add("SyncFailed", Fail,
		"Something else keeps rewriting the Service's status.",
		"If another load balancer controller serves this Service, give it a `loadBalancerClass`.")
	FinalizerKeepsVanishing = ServiceEvent.add("SyncFailed", Fail,
		"Something else keeps removing the finalizer, without which the Service gets no address.",
		"Have whatever manages the Service leave `metadata.finalizers` alone.")
	FinalizerKept = ServiceEvent.add("SyncLoadBalancerFailed", Fail,
		"A deleted Service keeps its finalizer, because the project's addresses cannot be read.",
		"It is retried. If it lasts, check the token, the project and the network, or run `doctor`.")
	AddressAllocated = ServiceEvent.add("AddressAllocated", Normal,
		"A new address has been allocated.", "")
	AddressInherited = ServiceEvent.add("AddressInherited", Normal,
		"An address has been taken over from Oxide's own CCM.", "")
	AddressReleased = ServiceEvent.add("AddressReleased", Normal,
		"A deleted Service's address has been deleted, retained or given back.", "")
)

// Placing and moving an address.
var (
	NoEligibleNode = ServiceEvent.add("NoEligibleNode", Fail,
		"No Node can hold the address. It is placed as soon as one can.",
		"Fix what rules the Nodes out, or add a Node.")
	HolderUnfit = ServiceEvent.add("HolderUnfit", Warn,
		"The holder is unfit, and no other Node is better.",
		"Fix the holder, or make another Node eligible.")
	PortConflict = ServiceEvent.add("PortConflict", Fail,
		"A Node's floating IPs share their ports, and no Node has this one free.",
		"Add a Node, change the port, or set `oxide.computer/address-type: external-subnet`.")
	PortReserved = ServiceEvent.add("PortReserved", Fail,
		"A floating IP would take over a port that nodes use themselves.",
		"Change the port, set `oxide.computer/address-type: external-subnet`, or edit `loadBalancer.reservedPorts`.")
	StuckOnFailedInstance = ServiceEvent.add("AddressStuck", Fail,
		"Oxide will not detach the address from a failed instance.",
		"To free it, stop or delete the instance, or set `loadBalancer.fenceFailedHolder`.")
	StuckOnBusyInstance = ServiceEvent.add("AddressStuck", Fail,
		"Oxide will not detach the address while its instance changes state, or its sled is unreachable.",
		"It is retried until the instance settles or its sled is reachable. A sled needs the rack's operator.")
	AddressAttached = ServiceEvent.add("AddressAttached", Normal,
		"The address has been attached to its first holder, or back to its own.", "")
	AddressMoved = ServiceEvent.add("AddressMoved", Normal,
		"The address has moved to another holder. The message says why.", "")
)
