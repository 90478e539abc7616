package doctor

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/config"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/node/identity"
	nodeplan "github.com/oxideccm/oxide-ccm/internal/node/initialize/plan"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

// Overview is what the status subcommand prints: the state of each Node and LoadBalancer Service.
type Overview struct {
	Nodes    []NodeOverview    `json:"nodes"`
	Services []ServiceOverview `json:"services"`
	// Problems say what could not be read. The rest is then partial.
	Problems []string `json:"problems"`
}

// NodeOverview is one Node of an Overview.
type NodeOverview struct {
	Name    string         `json:"name"`
	State   nodeplan.State `json:"state"`
	Reason  string         `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
	// Instance is the one that the Node's providerID, systemUUID or name leads to.
	Instance      string `json:"instance,omitempty"`
	InstanceState string `json:"instanceState,omitempty"`
	// WaitingSince is set while the Node has the uninitialized taint.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	Overdue      bool      `json:"overdue,omitempty"`
	// Gates are those that hold it.
	Gates []nodeplan.Progress `json:"gates"`
	// Addresses are the floating IPs and external subnets that its instance holds.
	Addresses []string `json:"addresses"`
}

// ServiceOverview is one Service of an Overview.
type ServiceOverview struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// State is served, degraded, down, pending, deleting or unknown.
	State     plan.State `json:"state"`
	Reason    string     `json:"reason,omitempty"`
	Message   string     `json:"message,omitempty"`
	Addresses []string   `json:"addresses"`
	// Holders are the Nodes that have those addresses now.
	Holders []string `json:"holders"`
	// Standby is yes if each address has another Node to go to, no if one has not, and empty while there is no holder.
	Standby string `json:"standby,omitempty"`
	// Firewall is open, closed or unknown, and empty while there is no holder. A served Service has the firewall's Reason, if any.
	Firewall string `json:"firewall,omitempty"`
}

// overviewChecks are those that read what an Overview shows.
var overviewChecks = []string{
	"config", "connection", "tls", "api-version", "token", "project", "kubernetes", "right-project", "pools", "nodes", "services", "firewall",
}

// notReady is the state of a Node whose instance runs and whose kubelet does not report Ready.
const notReady nodeplan.State = "notready"

// Survey returns an Overview. If Oxide cannot be read, that still has what the controller has written on the Nodes.
func Survey(ctx context.Context, options Options) Overview {
	needed := slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !slices.Contains(overviewChecks, c.name) })
	s, findings := examine(ctx, options, needed)

	o := Overview{Nodes: []NodeOverview{}, Services: []ServiceOverview{}, Problems: []string{}}
	for _, f := range findings {
		if f.Status == Fail && f.Subject == "" {
			o.Problems = append(o.Problems, printable(f.Message+". "+f.Remedy, s.cfg))
		}
	}
	if s.cfg == nil {
		// Perhaps only the credentials are missing.
		s.cfg, _ = config.Validate(options.CloudConfig)
		if s.cfg == nil {
			return o
		}
	}
	if len(s.nodes) < len(s.cluster().nodes) {
		_ = s.readNodes(ctx, false) // Without Oxide it makes no call.
	}
	for _, snapshot := range s.nodes {
		o.Nodes = append(o.Nodes, s.nodeOverview(snapshot))
	}
	o.Services = append(o.Services, s.serviceOverviews(findings)...)
	return o
}

func (s *session) nodeOverview(snapshot nodeplan.Snapshot) NodeOverview {
	status := nodeplan.Describe(snapshot, time.Now())
	o := NodeOverview{
		Name: snapshot.Node.Name, State: status.State, Reason: status.Reason(), Message: status.Cause.Detail,
		Overdue: status.Overdue, Gates: []nodeplan.Progress{}, Addresses: []string{},
	}
	if stored := kube.Condition(snapshot.Node, config.InitializedCondition); o.Reason == "" && stored.Reason != reasons.Initialized.Name {
		o.Reason, o.Message = stored.Reason, stored.Message
	}
	if o.State == nodeplan.Ready && !kube.Ready(snapshot.Node) {
		ready := kube.Condition(snapshot.Node, corev1.NodeReady)
		o.State, o.Reason, o.Message = notReady, ready.Reason, ready.Message
	}
	o.Message = printable(o.Message, s.cfg)
	if status.Tainted {
		o.WaitingSince, o.Gates = status.Since.UTC(), append(o.Gates, holding(snapshot.Node)...)
	}
	if instance := snapshot.Match.Instance; instance != nil && !snapshot.Match.Ignored {
		o.Instance, o.InstanceState = string(instance.Name), string(instance.RunState)
		o.Addresses = append(o.Addresses, s.held[instance.Id]...)
	}
	return o
}

func (s *session) serviceOverviews(findings []Finding) (all []ServiceOverview) {
	forecasts, nodeOf := map[string]plan.Forecast{}, map[string]string{}
	for _, f := range slices.Concat(s.outlook.Services, s.outlook.Deleting) {
		forecasts[nameOf(f.Service)] = f
	}
	for _, node := range s.forecasts {
		nodeOf[identity.ID(node)] = node.Name
	}
	delete(nodeOf, "")

	for _, service := range s.cluster().services {
		o := ServiceOverview{Namespace: service.Namespace, Name: service.Name, State: plan.Unknown, Addresses: []string{}, Holders: []string{}}
		f, known := forecasts[nameOf(service)]
		if !known && (s.held != nil || !request.NeedsLoadBalancer(service)) {
			// Only the plan can tell whose it is under loadBalancer.requireClass.
			continue
		}
		for _, a := range f.Addresses {
			o.Addresses = append(o.Addresses, a.IP.String())
			if holder := nodeOf[a.InstanceID]; holder != "" && !slices.Contains(o.Holders, holder) {
				o.Holders = append(o.Holders, holder)
			}
		}
		switch {
		case f.State == plan.Deleting:
			o.State = f.State
		// If Oxide cannot be read from here, the leader may be blind too, so believe its condition only if that reports a fault.
		case s.conditionStands(service, f.State) && (known || plan.StateIn(service) != plan.Served):
			recorded := fromCondition(service)
			o.State, o.Reason, o.Message = plan.StateIn(service), recorded.Reason, recorded.Message
		case known:
			o.State, o.Reason, o.Message = f.State, f.Cause.Reason.Name, f.Cause.Detail
		}
		var problem Finding
		if len(o.Holders) > 0 && o.State != plan.Deleting {
			o.Firewall, problem = s.firewallOverview(service, findings)
			o.Standby = map[bool]string{true: "yes", false: "no"}[len(f.NoStandby) == 0]
		}
		if o.State == plan.Served {
			o.Reason, o.Message = problem.Reason, problem.Message
		}
		o.Message = printable(o.Message, s.cfg)
		all = append(all, o)
	}
	return all
}

// firewallOverview returns the firewall check's verdict on a Service, and its worst finding, if it has a problem.
func (s *session) firewallOverview(service *corev1.Service, findings []Finding) (verdict string, problem Finding) {
	recorded := kube.ServiceCondition(service, kube.FirewallCondition)
	verdict, name := "unknown", nameOf(service)
	for _, f := range findings {
		switch {
		case f.Check != "firewall" || f.Subject != name:
		case f.Status == Fail || f.Reason == reasons.FirewallRuleMissing.Name:
			return "closed", f
		case recorded.Reason == reasons.FirewallWriteFailed.Name && s.cluster().leads():
			// No read shows whether stored rules are enforced. Only the leader knows that its write failed.
			problem = Finding{Reason: recorded.Reason, Message: recorded.Message}
		case f.Status == Warn:
			verdict, problem = "open", f
		case f.Status == OK:
			verdict = "open"
		}
	}
	return verdict, problem
}
