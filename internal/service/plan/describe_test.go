package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/node/health"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/ownership"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// decisions maps what a rule says to an example of it. Each scene starts with the healthy Nodes a and b.
type decisions map[string]struct {
	given func(*scene)
	// want has a line for each action and for each Service, in any order.
	want []string
}

func (table decisions) check(t *testing.T) {
	for name, test := range table {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.nodes("a", "b")
			test.given(s)
			s.expect(t, s.planUpToDetach(func() Snapshot { return s.snapshot(noon) }, Memory{}, noon), test.want...)
		})
	}
}

// noon is when the tests plan, long after all that is in a scene was made.
var noon = epoch.Add(12 * time.Hour)

// planUpToDetach plans once. If a detach waits only for a status to list its target, it writes that status and plans again.
func (s *scene) planUpToDetach(snapshot func() Snapshot, memory Memory, now time.Time) Result {
	first, before := Plan(snapshot(), memory, now), map[*corev1.Service]Ingress{}
	for _, action := range first.Actions {
		if write, is := action.(WriteService); is && announces(first, write) != "" {
			before[write.Service], write.Service.Status.LoadBalancer.Ingress = write.Service.Status.LoadBalancer.Ingress, *write.Ingress
		}
	}
	detaches := func(action Action) bool { move, is := action.(Move); return is && move.Detaches() }
	if second := Plan(snapshot(), first.Memory, now); len(before) > 0 && slices.ContainsFunc(second.Actions, detaches) {
		return second
	}
	for service, entries := range before {
		service.Status.LoadBalancer.Ingress = entries
	}
	return first
}

// announces returns the Nodes that a write lists as the targets of moves, or "".
func announces(result Result, write WriteService) string {
	var targets []string
	for key, move := range result.Memory.moves {
		if write.Kind == StatusJob && !write.AnyVersion && move.announced != "" && key.Owner == ownerOf(write.Service) {
			targets = append(targets, move.announced)
		}
	}
	return strings.Join(sets.List(sets.New(targets...)), " and ")
}

func ownerOf(service *corev1.Service) ownership.Owner {
	asked, _ := request.Parse(service)
	return asked.Owner(service)
}

// expect describes an announcement as such, and gives with a Move the status that follows it.
func (s *scene) expect(t *testing.T, result Result, want ...string) {
	t.Helper()
	got := s.describe(Result{Services: result.Services})
	for _, action := range result.Actions {
		lines := s.describeAction(action)
		if move, is := action.(Move); is {
			lines[0] += ", status " + s.describeStatus(s.statusAfter(result, move.Owner))
		}
		if write, is := action.(WriteService); is && announces(result, write) != "" {
			lines[0] = fmt.Sprintf("announce %s on %s", ownerOf(write.Service).Name, announces(result, write))
			isMove := func(line string) bool { return strings.HasPrefix(line, "move "+ownerOf(write.Service).Name+":") }
			if slices.Contains(got, lines[0]) || slices.ContainsFunc(got, isMove) {
				continue
			}
		}
		got = append(got, lines...)
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

// statusAfter returns the status of the owner's first Service once the Result's Moves have succeeded.
func (s *scene) statusAfter(result Result, owner ownership.Owner) Ingress {
	snapshot := s.snapshot(noon)
	all := slices.Clone(snapshot.Addresses.All())
	for _, action := range result.Actions {
		if move, is := action.(Move); is {
			moved := *move.Address
			moved.InstanceID = s.instanceID(move.Node)
			all[slices.IndexFunc(all, func(a *address.Address) bool { return a.ID == moved.ID })] = &moved
		}
	}
	snapshot.Addresses = snapshot.Addresses.With(all)
	first := s.services[slices.IndexFunc(s.services, func(service *corev1.Service) bool { return ownerOf(service) == owner })]
	for _, action := range Plan(snapshot, Memory{}, noon).Actions {
		if write, is := action.(WriteService); is && write.Kind == StatusJob && write.Service == first {
			return *write.Ingress
		}
	}
	return first.Status.LoadBalancer.Ingress
}

// snapshot returns the scene as Plan is given it, with no job running.
func (s *scene) snapshot(listedAt time.Time) Snapshot {
	snapshot := Snapshot{
		Settings: s.settings, ControlPlaneIP: s.controlPlaneIP, ClusterID: clusterID, StartedAt: epoch,
		Services: s.services, HostPortPods: s.pods, EndpointSlices: s.endpoints, DeletedInstances: sets.New[string](), Jobs: map[JobKey]Job{},
		Strangers: sets.New(foreignInstance), Calls: address.Calls{Refusing: sets.New[string]()},
	}
	for _, m := range s.machines {
		snapshot.Nodes = append(snapshot.Nodes, health.Machine{
			Node: m.node, Instance: m.instance, Disowned: m.disowned, RunsLeader: m.runsLeader,
			Checked: m.checked && m.instance != nil, Probes: m.probes, Lease: m.lease,
		})
		if m.attachBackoff {
			snapshot.Calls.Refusing.Insert(m.instance.Id)
		}
		if m.instance == nil {
			snapshot.DeletedInstances.Insert(identity.ID(m.node))
		}
	}
	pools := map[address.PoolKey]oxideapi.Pool{}
	for name, pool := range s.pools {
		pools[address.PoolKey{Kind: oxideapi.FloatingIP, NameOrID: name}] = pool
	}
	for name, pool := range s.subnetPools {
		pools[address.PoolKey{Kind: oxideapi.ExternalSubnet, NameOrID: name}] = pool
	}
	var all []*address.Address
	for _, a := range s.addresses {
		all = append(all, address.New(clusterID, *a))
	}
	fresh := address.Listing{At: listedAt}
	listings := map[oxideapi.Kind]address.Listing{oxideapi.FloatingIP: fresh, oxideapi.ExternalSubnet: fresh}
	snapshot.Addresses = address.Snapshot{Listings: listings, Pools: pools}.With(all)
	return snapshot
}

// describe gives a line for each action or step, and for each live Service with its Warnings' reasons.
func (s *scene) describe(result Result) (lines []string) {
	for _, action := range result.Actions {
		lines = append(lines, s.describeAction(action)...)
	}
	for _, service := range result.Services {
		line := fmt.Sprint(service.Service.Name, " is ", service.State)
		for _, warning := range service.Warnings {
			line += ", " + warning.Reason.Name
		}
		if service.State != Deleting || len(service.Warnings) > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *scene) describeAction(action Action) (lines []string) {
	var line string
	switch action := action.(type) {
	case Acquire:
		line = describeStep(action.Step)
	case Move:
		line = s.describeMove(action)
	case WriteService:
		switch {
		case action.Kind == StatusJob:
			line = fmt.Sprint("status ", action.Service.Name, " ", s.describeStatus(*action.Ingress))
		case slices.Contains(action.Finalizers, servicehelpers.LoadBalancerCleanupFinalizer):
			line = "add the finalizer to " + action.Service.Name
		case action.Kind == FinalizerJob:
			line = "remove the finalizer of " + action.Service.Name
		case action.Conditions[0].Status == "":
			line = "remove the conditions of " + action.Service.Name
		default:
			// The state of each Service is described already.
			return nil
		}
	case Release:
		line = "release " + action.Address.IP.String()
		switch {
		case action.Keep.Orphaned():
			line += " as an orphan"
		case action.Kept():
			line += " and retain it"
		}
	case ListAddresses:
		line = "list"
	}
	return []string{line}
}

func describeStep(step Step) string {
	switch step := step.(type) {
	case Allocate:
		which := step.Version.String()
		switch {
		case step.IP.IsValid():
			which = step.IP.String()
		case step.Pool != "":
			which += " from " + step.Pool
		case step.LostIP.IsValid():
			which += ", trying " + step.LostIP.String()
		}
		return fmt.Sprintf("allocate %s %s: %s", step.Kind, which, step.Description)
	case SetMark:
		return fmt.Sprintf("mark %s: %s", step.Address.IP, step.Mark)
	case FindPool:
		return "find pool " + step.NameOrID
	}
	return step.String()
}

func (s *scene) describeMove(m Move) string {
	var calls []string
	a := m.Address
	if m.Detaches() {
		calls = append(calls, fmt.Sprintf("detach %s from %s", a.IP, s.nameOf(a.InstanceID)))
	}
	if m.Target != nil {
		calls = append(calls, fmt.Sprintf("attach %s to %s", a.IP, m.Node))
	}
	return fmt.Sprintf("move %s: %s", m.Owner.Name, strings.Join(calls, ", "))
}
