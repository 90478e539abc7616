package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

var noServices = skip("NoServices", "The cluster has no LoadBalancer Service for this controller")

// snapshot reads the project's addresses, and puts all that doctor has read into the planner's terms.
func (s *session) snapshot(ctx context.Context) (plan.Snapshot, error) {
	c := s.cluster()
	snapshot := plan.Snapshot{
		Settings: s.cfg.LoadBalancer, ControlPlaneIP: s.cfg.ControlPlane.FloatingIP, ClusterID: s.cfg.ClusterID,
		Nodes: s.machines(), Services: c.services, HostPortPods: c.hostPortPods,
		EndpointSlices: map[types.NamespacedName][]*discoveryv1.EndpointSlice{}, Strangers: sets.New[string](),
	}
	for _, slice := range c.slices {
		service := request.ServiceOf(slice)
		snapshot.EndpointSlices[service] = append(snapshot.EndpointSlices[service], slice)
	}
	var err error
	addresses := address.NewCache(s.api, s.inv, s.cfg.ClusterID)
	if len(s.cfg.LoadBalancer.Pools) > 0 {
		addresses.FollowPools(s.cfg.LoadBalancer.Pools)
	}
	snapshot.Addresses, err = addresses.ReadAll(ctx)
	maps.Copy(snapshot.Addresses.Pools, s.pools)
	for _, a := range snapshot.Addresses.All() {
		if s.isStranger(a.InstanceID) {
			snapshot.Strangers.Insert(a.InstanceID)
		}
	}
	return snapshot, err
}

func (s *session) checkServices(ctx context.Context) (findings []Finding) {
	snapshot, err := s.snapshot(ctx)
	if err != nil {
		return []Finding{unreadable("the project's floating IPs and external subnets", err)}
	}
	s.held = map[string][]string{}
	for _, a := range snapshot.Addresses.All() {
		s.held[a.InstanceID] = append(s.held[a.InstanceID], a.IP.String())
	}
	s.addresses, s.outlook = snapshot.Addresses, plan.Preview(snapshot, time.Now())
	if len(s.outlook.Services) == 0 {
		return []Finding{noServices}
	}
	slices.SortFunc(s.outlook.Services, func(a, b plan.Forecast) int { return strings.Compare(nameOf(a.Service), nameOf(b.Service)) })
	for _, f := range s.outlook.Services {
		for _, finding := range s.serviceFindings(f) {
			findings = append(findings, finding.about(nameOf(f.Service)))
		}
	}
	return findings
}

// conditionStands reports that the Service's condition is to be reported, rather than the state that doctor has worked out.
// A running leader knows more: the Nodes' Leases, and how its calls fare. But one that cannot read Oxide may miss an outage.
func (s *session) conditionStands(service *corev1.Service, seen plan.State) bool {
	recorded := plan.StateIn(service)
	return s.cluster().leads() && recorded != plan.Unknown && (seen != plan.Down || recorded == plan.Down)
}

// fromCondition turns a Service's OxideServing condition into a Finding.
func fromCondition(service *corev1.Service) Finding {
	condition, state := kube.ServiceCondition(service, kube.ServingCondition), plan.StateIn(service)
	if state == plan.Served {
		return ok(condition.Reason, "%s", strings.TrimSuffix(condition.Message, "."))
	}
	finding := warn(condition.Reason, "%s", condition.Message).withRemedy("Read the Service's events.")
	for _, reason := range reasons.All() {
		if detail, rest, is := strings.Cut(condition.Message, ". "+reason.PlainRemedy()); is && reason.Name == condition.Reason {
			finding = fromWarning("", reasons.Warning{Reason: reason, Detail: detail, Alternatives: strings.TrimSpace(rest)})
		}
	}
	if state == plan.Down {
		finding.Status = Fail
	}
	return finding
}

// serviceFindings gives a Service's Warnings, and then its state if none of those explains it.
func (s *session) serviceFindings(f plan.Forecast) (findings []Finding) {
	if s.conditionStands(f.Service, f.State) {
		return []Finding{fromCondition(f.Service)}
	}
	for _, warning := range f.Warnings {
		findings = append(findings, fromWarning("", warning))
	}
	state := fromWarning("", f.Cause)
	switch pool, missing := s.missingPool(f); {
	case slices.ContainsFunc(findings, func(finding Finding) bool { return finding.Status == Fail }):
		return findings
	case f.State == plan.Down:
		state = fail("Down", "Traffic cannot reach it: %s", f.Cause.Detail).
			withRemedy("Only a running controller puts that right. If one runs, read the Service's events.")
	case missing:
		state = pool
	case f.State == plan.Served:
		state = ok(reasons.Served.Name, "%s", f.Cause.Detail)
	case slices.Contains(f.Warnings, f.Cause):
		return findings
	}
	return append(findings, state)
}

// missingPool finds a pool that the Service needs, and that the silo lacks.
func (s *session) missingPool(f plan.Forecast) (Finding, bool) {
	asked, _ := request.Parse(f.Service)
	for _, name := range asked.Pools {
		if _, found := s.pools[address.PoolKey{Kind: asked.Kind, NameOrID: name}]; !found {
			return skip("Blocked", "Needs %s %s", poolNoun[asked.Kind], name), true
		}
	}
	for _, wanted := range f.Allocations {
		if wanted.Pool == "" && !wanted.IP.IsValid() && s.lacksDefaultPool(wanted.Kind, wanted.Version) {
			return fail("NoDefaultPool", "It names no pool, and the silo has no default IP%s %s", wanted.Version, poolNoun[wanted.Kind]).
				withRemedy(linkDefaultPool), true
		}
	}
	return Finding{}, false
}

func ips(list []oxideapi.Address) string {
	texts := make([]string, len(list))
	for i, a := range list {
		texts[i] = a.IP.String()
	}
	return strings.Join(texts, " and ")
}
