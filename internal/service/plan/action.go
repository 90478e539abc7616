package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/oxideccm/oxide-ccm/internal/address"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/policy"
)

// Action is one thing to do. It runs in the background, as a job, and may make several calls. It is plain data.
// The Actions are Acquire, Move, Release, WriteService and ListAddresses.
type Action interface {
	// Job names the job that it runs as. One Action with a given key runs at a time.
	Job() JobKey
	// Intent sums up what it tries to do. After a failure, an Action with the same Intent waits for
	// the job's back-off, and one with another does not.
	Intent() string
}

// JobKind is the sort of work that a job does.
type JobKind string

// The JobKinds.
const (
	AcquireJob   JobKind = "acquire"
	MoveJob      JobKind = "move"
	StatusJob    JobKind = "status"
	ConditionJob JobKind = "condition"
	ReleaseJob   JobKind = "release"
	FinalizerJob JobKind = "finalizer"
	ListJob      JobKind = "list"
)

// JobKey names a job. Each backs off by itself, so that a stuck address delays no other.
type JobKey struct {
	Kind  JobKind
	Owner ownership.Owner
	// Slot is set for an allocation and a move.
	Slot SlotKey
	// Subject is what any other job about addresses acts on, such as an address's ID.
	Subject string
}

// Job is the state of a job that is running, or whose last try failed.
type Job struct {
	Running bool
	// Intent is that of the Action that it runs, or last ran.
	Intent string
	// Target is the Node to which a running Move takes its address, and Ingress is what a running write puts in a status.
	// No later pass can call a job back, so nothing else may have the ports that it is giving out.
	Target  string
	Ingress Ingress
	// Err is the last error that is worth reporting. A try that only lost a race leaves it as it was.
	Err error
	// RetryAt is when its back-off ends.
	RetryAt time.Time
}

// Start returns the job's state once the Action runs as it.
func (j Job) Start(action Action) Job {
	started := Job{Running: true, Intent: action.Intent()}
	if started.Intent == j.Intent {
		started.Err = j.Err
	}
	switch action := action.(type) {
	case Move:
		started.Target = action.Node
	case WriteService:
		started.Ingress = ptr.Deref(action.Ingress, nil)
	}
	return started
}

// ErrLostIPMayBeFree is part of an Acquire's error when a transient error kept it from allocating a LostIP.
var ErrLostIPMayBeFree = errors.New("the former address may still be free")

// ErrGivenBack is part of an Acquire's error when the address that it allocated turned out to be one that the Service may not have.
var ErrGivenBack = errors.New("the address was given back")

// Acquire takes one Step towards an address or a mark that a group lacks.
type Acquire struct {
	Owner    ownership.Owner
	Services []*corev1.Service
	Step     Step
}

func (a Acquire) Job() JobKey {
	key := JobKey{Kind: AcquireJob, Owner: a.Owner}
	switch step := a.Step.(type) {
	case Allocate:
		key.Slot = step.Slot
	case SetMark:
		key.Subject = step.Address.ID
	default:
		key.Subject = step.String()
	}
	return key
}

func (a Acquire) Intent() string { return a.Step.String() }

// Step is one of FindPool, FindAddress, Allocate and SetMark. Its String says what it does.
type Step fmt.Stringer

// FindPool looks up a pool that a Service names.
type FindPool struct{ address.PoolKey }

// FindAddress looks for a floating IP that a Service names, and that the last list lacked.
type FindAddress struct{ NameOrID string }

// Allocate makes a new address.
type Allocate struct {
	Slot SlotKey
	Kind oxideapi.Kind
	oxideapi.Allocation
	// LostIP, if valid, is tried first, so that deleting an address by hand need not change the Service's IP.
	LostIP netip.Addr
	// Namesakes are other clusters' addresses for the same owner. The operator may have adopted them since
	// the last list, just before restoring the Service, so nothing is allocated until a new read shows that they are not ours.
	Namesakes []*address.Address
	// Grant is checked after the call, since only that shows the pool of an IP, or whether a pool is private.
	Grant policy.Grant
}

// SetMark writes our ownership mark into an address's description.
type SetMark struct {
	Address *address.Address
	Mark    ownership.AddressMark
}

func (s FindPool) String() string    { return fmt.Sprint("find pool ", s.PoolKey) }
func (s FindAddress) String() string { return "find floating IP " + s.NameOrID }
func (s Allocate) String() string    { return "allocate " + s.Name + s.Grant.InternalKey }
func (s SetMark) String() string     { return fmt.Sprint("mark ", s.Address.ID, " ", s.Mark) }

// ErrNoSuchAddress is why a FindAddress fails when the list succeeds.
var ErrNoSuchAddress = errors.New("the project has none of that name")

// StepFailed returns the Warning for a Step that failed. what can follow "Cannot".
func StepFailed(what string, err error) reasons.Warning {
	reason := reasons.AllocationFailed
	switch {
	case errors.Is(err, ErrNoSuchAddress):
		reason = reasons.NamedAddressMissing
	case oxideapi.IsNoPool(err):
		reason = reasons.PoolMissing
	case oxideapi.IsExhausted(err):
		reason = reasons.PoolEmpty
	case oxideapi.IsBadToken(err):
		reason = reasons.AllocationWithBadToken
	case oxideapi.IsDenied(err) || oxideapi.IsNotFound(err):
		reason = reasons.AllocationWithoutRole
	case oxideapi.IsInvalid(err) && !oxideapi.IsAlreadyExists(err):
		reason = reasons.IPRefused
	}
	return reason.Warningf("Cannot %s: %v", what, err)
}

// syncFailure returns the reason for any other error of a call.
func syncFailure(err error) *reasons.Reason {
	switch {
	case oxideapi.IsBadToken(err):
		return reasons.SyncWithBadToken
	case oxideapi.IsDenied(err):
		return reasons.SyncWithoutRole
	}
	return reasons.SyncFailed
}
