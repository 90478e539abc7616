package plan

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oxidecomputer/oxide.go/oxide"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
)

// model is a cluster and a rack that carry out Plan's actions. A job takes several steps, between which
// there are more passes and more changes. Its calls fail at random, and the process may crash.
type model struct {
	*scene
	*rand.Rand
	t      *testing.T
	now    time.Time
	memory Memory
	jobs   map[JobKey]Job
	// running has the steps that each running job has yet to take.
	running  []*runningJob
	listedAt time.Time
	// faulty turns failures and crashes on.
	faulty bool
	// calmPasses counts those since it was turned off.
	calmPasses int
	// changes counts those made by users and machines.
	changes int
	// knownIP is the address that clients know each Service by. It is forgotten when the Service asks for another.
	knownIP map[types.UID]string
	// lastHolder names the last Node of each address, by its ID. shown has each pair of a Service's UID and an address that it has had.
	lastHolder map[string]string
	shown      sets.Set[string]
	log        []string
}

func newModel(t *testing.T, seed uint64) *model {
	return &model{
		scene: newScene(), Rand: rand.New(rand.NewPCG(seed, 0)), t: t, now: noon, listedAt: epoch,
		jobs: map[JobKey]Job{}, knownIP: map[types.UID]string{}, lastHolder: map[string]string{}, shown: sets.New[string](),
	}
}

type runningJob struct {
	key   JobKey
	steps []func() error
}

var (
	errTransient = errors.New("transient error")
	errRace      = errors.New("lost a race")
)

func (m *model) logf(format string, args ...any) { m.log = append(m.log, fmt.Sprintf(format, args...)) }

func (m *model) failf(format string, args ...any) {
	m.t.Helper()
	m.t.Fatalf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(m.log[max(0, len(m.log)-40):], "\n")+m.describeAll())
}

func (m *model) describeAll() (text string) {
	text = fmt.Sprintf("\nnow, with the pools %v and the default selector %v:", m.settings.Pools, m.settings.Defaults.NodeSelector)
	for _, on := range m.machines {
		text += fmt.Sprint("\n", on.node.Name, " alive=", on.alive(), " cordoned=", on.node.Spec.Unschedulable, " ", on.node.Labels,
			on.instance.NICs[0].IPs, on.node.Status.Addresses[1:])
	}
	for _, a := range m.addresses {
		text += fmt.Sprint("\n", a.Kind, " ", a.IP, " on ", m.nameOf(a.InstanceID), ": ", a.Description)
	}
	for _, s := range m.services {
		text += fmt.Sprint("\n", s.Name, " ", s.Spec.Ports[0].Port, " ", s.Spec.ExternalTrafficPolicy, s.Spec.IPFamilies, s.Annotations,
			m.describeStatus(s.Status.LoadBalancer.Ingress), " ", kube.ServiceCondition(s, kube.ServingCondition).Message)
	}
	for _, pod := range m.pods {
		text += fmt.Sprint("\npod ", pod.Name, " on ", pod.Spec.NodeName, " has ", pod.Spec.Containers[0].Ports[0].HostPort)
	}
	return text
}

func (m *model) plan() Result {
	snapshot := m.snapshot(m.listedAt)
	snapshot.Jobs = maps.Clone(m.jobs)
	result := Plan(snapshot, m.memory, m.now)
	if m.IntN(10) == 0 {
		m.Shuffle(len(snapshot.Nodes), reflect.Swapper(snapshot.Nodes))
		if first, again := m.describe(result), m.describe(Plan(snapshot, m.memory, m.now)); !sets.New(first...).Equal(sets.New(again...)) {
			m.failf("one Snapshot gives two plans:\n%q\n%q", first, again)
		}
	}
	return result
}

// pass plans, starts the actions, and lets some of the running jobs take a step. It reports whether there is anything left to do.
func (m *model) pass() (busy bool) {
	m.now = m.now.Add(500 * time.Millisecond)
	// A dark address needs 20 passes of memory to leave its status.
	if m.IntN(10) == 0 && m.calmPasses < 40 {
		m.logf("memory is wiped")
		m.memory = Memory{}
		if m.faulty && m.IntN(2) == 0 {
			m.logf("the process crashes")
			m.jobs, m.running = map[JobKey]Job{}, nil
		}
	}
	result := m.plan()
	m.memory = result.Memory
	maps.DeleteFunc(m.jobs, func(key JobKey, _ Job) bool { return !result.KeepJobs.Has(key) })
	for _, action := range result.Actions {
		m.logf("start %v: %s", action.Job().Kind, strings.Join(m.describeAction(action), "; "))
		job := m.jobs[action.Job()]
		if job.Running {
			m.failf("job %v is started twice", action.Job())
		}
		m.jobs[action.Job()] = job.Start(action)
		m.running = append(m.running, &runningJob{action.Job(), m.stepsOf(action)})
	}
	busy = len(m.running) > 0 || !result.WakeAt.IsZero()
	m.Shuffle(len(m.running), reflect.Swapper(m.running))
	m.running = slices.DeleteFunc(m.running, func(job *runningJob) bool { return m.IntN(4) > 0 && m.step(job) })
	return busy
}

// step takes a job's next step, and reports whether the job has ended.
func (m *model) step(job *runningJob) (ended bool) {
	err := errTransient
	if !m.faulty || m.IntN(8) > 0 {
		err, job.steps = job.steps[0](), job.steps[1:]
	}
	switch state := m.jobs[job.key]; {
	case err != nil:
		m.logf("job %v fails: %v", job.key, err)
		if !errors.Is(err, errRace) {
			state.Err = err
		}
		if job.key.Kind == AcquireJob && !errors.Is(err, ErrGivenBack) {
			state.Err = errors.Join(StepFailed("allocate", err), ErrLostIPMayBeFree)
		}
		m.jobs[job.key] = Job{Intent: state.Intent, Err: state.Err, RetryAt: m.now.Add(time.Second)}
	case len(job.steps) == 0:
		delete(m.jobs, job.key)
	}
	return err != nil || len(job.steps) == 0
}

func (m *model) stepsOf(action Action) (steps []func() error) {
	plannedAt := m.changes
	switch action := action.(type) {
	case Acquire:
		steps = append(steps, func() error { return m.acquire(action.Step) })
	case Move:
		steps = m.moveSteps(action, plannedAt)
	case WriteService:
		if m.faulty && m.IntN(3) == 0 {
			// A slow write lands after other plans have been made, and other writes.
			steps = slices.Repeat([]func() error{func() error { return nil }}, 4)
		}
		steps = append(steps, func() error { return m.writeService(action, plannedAt) })
	case Release:
		steps = append(steps, func() error { return m.release(action) })
	case ListAddresses:
		steps = append(steps, func() error {
			m.listedAt = m.now.Add(time.Millisecond)
			return nil
		})
	default:
		m.failf("unexpected %T", action)
	}
	return steps
}

func (m *model) writeService(w WriteService, plannedAt int) (err error) {
	if i := slices.IndexFunc(m.services, func(s *corev1.Service) bool { return s.UID == w.Service.UID }); i >= 0 && w.AnyVersion {
		w.Service = m.services[i]
	}
	switch {
	case w.Kind == StatusJob:
		_, err = m.writeStatus(w.Service, *w.Ingress, plannedAt)
	case w.Kind == FinalizerJob:
		_, err = m.update(w.Service, func(s *corev1.Service) {
			s.Finalizers, s.Status.LoadBalancer.Ingress = w.Finalizers, ptr.Deref(w.Ingress, s.Status.LoadBalancer.Ingress)
			applyConditions(s, w.Conditions)
		})
	case slices.Contains(m.services, w.Service):
		// In place, since the executor does not let a write of conditions fail another.
		applyConditions(w.Service, w.Conditions)
	}
	return err
}

// update writes a new version of a Service, unless there has been another since this one.
func (m *model) update(read *corev1.Service, edit func(*corev1.Service)) (*corev1.Service, error) {
	i := slices.Index(m.services, read)
	if i < 0 {
		return nil, errRace
	}
	written := read.DeepCopy()
	written.ResourceVersion = fmt.Sprint(m.nextTime().Unix())
	edit(written)
	m.services[i] = written
	if written.DeletionTimestamp != nil && len(written.Finalizers) == 0 {
		m.services = slices.Delete(slices.Clone(m.services), i, i+1)
	}
	return written, nil
}

func (m *model) writeStatus(service *corev1.Service, entries Ingress, plannedAt int) (*corev1.Service, error) {
	if !slices.Contains(m.services, service) {
		return nil, errRace
	}
	if kube.HasIngress(service, entries) {
		return service, nil
	}
	if conflict := m.portConflict(service, entries); conflict != "" {
		m.failf("%s", conflict)
	}
	m.logf("status of %s is %s", service.Name, m.describeStatus(entries))
	m.checkAddressKept(service, entries)
	if plannedAt == m.changes {
		m.checkGranted(service, entries)
	}
	for _, a := range m.addresses {
		if publishesIP(service, a) {
			m.shown.Insert(string(service.UID) + a.ID)
		}
	}
	return m.update(service, func(s *corev1.Service) { s.Status.LoadBalancer.Ingress = entries })
}

func (m *model) moveSteps(move Move, plannedAt int) (steps []func() error) {
	a := move.Address
	if move.Detaches() {
		steps = append(steps, func() error { return m.reattach(a.ID, a.InstanceID, "") })
	}
	if move.Target != nil {
		steps = append(steps, func() error {
			if now := m.address(a.ID); now != nil && now.InstanceID == "" && plannedAt == m.changes {
				m.checkAttach(now, m.node(move.Node))
			}
			return m.reattach(a.ID, "", move.Target.Id)
		})
	}
	return steps
}

func (m *model) address(id string) *oxideapi.Address {
	if i := slices.IndexFunc(m.addresses, func(a *oxideapi.Address) bool { return a.ID == id }); i >= 0 {
		return m.addresses[i]
	}
	return nil
}

func (m *model) reattach(id, from, to string) error {
	a := m.address(id)
	if a == nil || a.InstanceID != from {
		return errRace
	}
	m.checkOurs(a)
	if from != "" {
		if holder := m.node(m.nameOf(from)).instance; holder.RunState == oxide.InstanceStateFailed {
			return address.StuckError{Warning: reasons.StuckOnFailedInstance.Warningf("It has failed"), InstanceID: from}
		}
	}
	m.setHolder(a, to)
	return nil
}

func (m *model) setHolder(a *oxideapi.Address, instanceID string) {
	if a.InstanceID != "" {
		m.lastHolder[a.ID] = m.nameOf(a.InstanceID)
	}
	a.InstanceID = instanceID
}

func (m *model) acquire(step Step) error {
	switch step := step.(type) {
	case SetMark:
		a := m.address(step.Address.ID)
		if a == nil || a.Description != step.Address.Description {
			return errRace
		}
		a.Description = step.Mark.AddTo(a.Description)
	case Allocate:
		if slices.ContainsFunc(m.addresses,
			func(a *oxideapi.Address) bool { return (a.Kind == step.Kind && a.Name == step.Name) || a.IP == step.IP }) {
			return errRace
		}
		return m.allocate(step)
	}
	return nil
}

func (m *model) release(r Release) error {
	a := m.address(r.Address.ID)
	if a == nil || *a != r.Address.Address {
		return errRace
	}
	m.checkOurs(a)
	if err := m.reattach(a.ID, a.InstanceID, ""); err != nil {
		return err
	}
	if r.Kept() {
		a.Description = r.Keep.AddTo(a.Description)
		return nil
	}
	m.logf("%s is deleted", a.IP)
	m.checkUnused(a, r)
	m.addresses = slices.DeleteFunc(m.addresses, func(other *oxideapi.Address) bool { return other == a })
	return nil
}
