package reasons

// Matching a Node to its instance.
var (
	NoInstanceMatches = NodeEvent.add("InstanceNotFound", Fail,
		"No instance in the project has a new Node's providerID, systemUUID or name, so it stays tainted.",
		"Give the kubelet `--provider-id=oxide://<instance UUID>`, or name the Node after its instance. Check the project too.")
	InstanceMissing = NodeEvent.add("InstanceNotFound", Fail,
		"The project has no instance with a running Node's providerID.",
		"Check the project. If the machine was rebuilt, delete the Node and restart its kubelet.")
	AnotherMachine = NodeEvent.add("InstanceMismatch", Fail,
		"The Node's systemUUID is not the ID of the instance that its name or providerID leads to. A new Node stays tainted, and a running one holds no address or route.",
		"If it is not on this rack, select it with `nodes.ignoreSelector`. If it is that instance, set `nodes.trustNames: true`. Otherwise delete the Node and restart its kubelet.")
	MachineReplaced = NodeEvent.add("InstanceMismatch", Fail,
		"The Node's kubelet now runs on another instance than its providerID names, so the Node holds no address or route.",
		"A providerID cannot be changed: delete the Node and restart its kubelet.")
	InstanceLookupFailed = NodeEvent.add("InstanceLookupFailed", Fail,
		"Oxide could not be read for a new Node, or the token shows a project of the same name in another silo.",
		"It is retried. Check the token, the project and the network, or run `doctor`.")
	ForeignProviderID = NodeEvent.add("ForeignProviderID", Warn,
		"The providerID is another provider's, so the Node is left alone.",
		"If it runs on Oxide, turn off the other cloud provider and register the Node again.")
	NodeIPInvalid = NodeEvent.add("NodeIPInvalid", Fail,
		"The kubelet's `--node-ip` is not an address of the instance.",
		"Correct or remove `--node-ip`.")
	NodeNotAdopted = NodeEvent.add("NodeNotAdopted", Warn,
		"An untainted Node has no providerID, and its name does not prove which instance it is.",
		"If that is its instance, set `spec.providerID`.")
	NodeAdopted = NodeEvent.add("NodeAdopted", Normal,
		"An untainted Node has been given its instance's providerID.", "")
)

// The init gate.
var (
	InitHookFailed = NodeEvent.add("InitHookFailed", Fail,
		"The init hook gave no valid answer, which holds the Node.",
		"Check `nodeInit.hook` and the hook's log.")
	HeldPastDeadline = NodeEvent.add("InitDeadlineExceeded", Fail,
		"The Node has waited longer than `nodeInit.deadline`, and is still held.",
		"Fix what its `OxideInitialized` condition says that it waits for.")
	ReleasedAtDeadline = NodeEvent.add("InitDeadlineExceeded", Warn,
		"The Node waited longer than `nodeInit.deadline`, and `onDeadline: release` let it in.",
		"Check that the Node works, and cordon it if not.")
	InitGateOpened = NodeEvent.add("InitGateOpened", Normal,
		"A Node that was held has passed the init gate.", "")
	WaitingForTaints = NodeCondition.add("WaitingForTaints", Warn,
		"A taint in `nodeInit.taints.waitFor` is still there.",
		"Find out why the taint's owner has not removed it.")
	WaitingForConditions = NodeCondition.add("WaitingForConditions", Warn,
		"A condition in `nodeInit.conditions` is not met.",
		"Find out why whatever sets that condition has not.")
	WaitingForHook = NodeCondition.add("WaitingForHook", Warn,
		"The init hook has not said ready.",
		"Read the hook's message in the condition, and the hook's log.")
	Initialized = NodeCondition.add("Initialized", Normal,
		"The Node has passed the gate.", "")
	DeadlineExceeded = NodeCondition.add("DeadlineExceeded", Normal,
		"The Node was released at its deadline.", "")
)

// Instances that are deleted or shut down.
var (
	KeptWithoutAccess = NodeEvent.add("DeletionWithheld", Warn,
		"A NotReady Node is kept, because the token cannot see the project.",
		"Check that the token is valid, is of the right silo and has a project role.")
	KeptWhileUnreadable = NodeEvent.add("DeletionWithheld", Warn,
		"A NotReady Node is kept, because Oxide or the Node's Lease cannot be read.",
		"It is retried. Check the host and the network.")
	KeptInUnconfirmedProject = NodeEvent.add("DeletionWithheld", Warn,
		"A NotReady Node is kept, because the project may not be the Node's.",
		"Check the project and the token's silo. If the machine is gone, delete the Node by hand.")
	KeptWhileKubeletRuns = NodeEvent.add("DeletionWithheld", Warn,
		"Oxide does not show a NotReady Node's instance, but its kubelet still renews its Lease.",
		"If this lasts, check the Node's providerID and the project.")
	OutOfService = NodeEvent.add("OutOfService", Warn,
		"The instance is stopped or failed, and `nodes.outOfServiceTaint` has tainted the Node.",
		"Start or delete the instance.")
	OutOfServiceWithheld = NodeEvent.add("OutOfServiceWithheld", Warn,
		"The instance is stopped or failed, but the Node's kubelet still renews its Lease.",
		"The providerID is probably another machine's: delete the Node and restart its kubelet.")
	BackInService = NodeEvent.add("BackInService", Normal,
		"The out-of-service taint has been lifted.", "")
	HolderFenced = NodeEvent.add("HolderFenced", Warn,
		"`loadBalancer.fenceFailedHolder` stopped a failed instance to free its addresses.",
		"It is started again if it had auto-restart. Otherwise start or delete it.")
	FenceFailed = NodeEvent.add("FenceFailed", Fail,
		"Stopping a failed holder, or starting it again, did not work.",
		"It is retried. Check the token's role.")
	HolderRestarted = NodeEvent.add("HolderRestarted", Normal,
		"A fenced instance has been started again.", "")
)
