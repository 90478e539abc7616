// Package doctor checks a set-up by reading it, with the controllers' own rules.
package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oxideccm/oxide-ccm/internal/address"
	"github.com/oxideccm/oxide-ccm/internal/config"
	nodeplan "github.com/oxideccm/oxide-ccm/internal/node/initialize/plan"
	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
)

// Options say what to examine.
type Options struct {
	CloudConfig, Kubeconfig, ClusterCIDR, LeaseName string
	Getenv                                          func(string) string
	// Timeout bounds the wait for the first answer of each API.
	Timeout time.Duration
}

// session is what the checks have learnt so far. Each fills in what later ones need.
type session struct {
	Options
	cfg       *config.Config
	api       *oxideapi.Client
	firstCall firstCall
	inv       *inventory.Inventory
	// cluster waits for the reading of Kubernetes, which runs beside the checks of Oxide.
	cluster func() cluster
	// lookups counts the reads of single instances.
	lookups int

	// nodes is what the node controller would know of each Node.
	nodes []nodeplan.Snapshot
	// forecasts are the same Nodes as that controller would leave them. Before the first install, only these have a providerID.
	forecasts []*corev1.Node
	// nodeKeys are the IDs and names by which the Nodes find their instances.
	nodeKeys sets.Set[string]

	pools  map[address.PoolKey]oxideapi.Pool
	linked map[oxideapi.Kind][]oxideapi.Pool
	// rules has the firewalls that have been read, by the VPC's ID.
	rules map[string]vpcRules
	// outlook is what the Service controller would make of the cluster.
	outlook plan.Outlook
	// addresses are the project's.
	addresses address.Snapshot
	// held lists the addresses that are attached to each instance, by its ID.
	held map[string][]string
}

// A check returns its findings. A failure that has no Subject is one of the
// whole check, and has the checks that need it skipped.
type check struct {
	name  string
	needs []string
	run   func(*session, context.Context) []Finding
}

var checks = []check{
	{"config", nil, (*session).checkConfig},
	{"connection", []string{"config"}, (*session).checkConnection},
	{"endpoints", []string{"connection"}, (*session).checkEndpoints},
	{"tls", []string{"connection"}, (*session).checkTLS},
	{"api-version", []string{"tls"}, (*session).checkVersion},
	{"token", []string{"api-version"}, (*session).checkToken},
	{"project", []string{"token"}, (*session).checkProject},
	{"kubernetes", nil, (*session).checkKubernetes},
	{"role", []string{"project", "kubernetes"}, (*session).checkRole},
	{"leader", []string{"kubernetes"}, (*session).checkLeader},
	{"right-project", []string{"project", "kubernetes"}, (*session).checkRightProject},
	{"pools", []string{"token"}, (*session).checkPools},
	{"nodes", []string{"right-project"}, (*session).checkNodes},
	{"topology", []string{"nodes"}, (*session).checkTopology},
	{"sleds", []string{"nodes"}, (*session).checkSleds},
	{"health-checks", []string{"nodes"}, (*session).checkHealthChecks},
	{"gates", []string{"nodes"}, (*session).checkGates},
	{"hooks", []string{"config", "kubernetes"}, (*session).checkHooks},
	{"services", []string{"nodes"}, (*session).checkServices},
	{"policy", []string{"services"}, (*session).checkPolicy},
	{"standby", []string{"services"}, (*session).checkStandbys},
	{"addresses", []string{"services"}, (*session).checkAddresses},
	{"firewall", []string{"services"}, (*session).checkFirewall},
	{"control-plane", []string{"services"}, (*session).checkControlPlane},
	{"migration", []string{"services"}, (*session).checkMigration},
	{"routes", []string{"nodes"}, (*session).checkRoutes},
}

// Run makes every check that can be made.
func Run(ctx context.Context, options Options) Report {
	s, findings := examine(ctx, options, checks)
	return newReport(findings, s.cfg)
}

// examine makes the checks in order, and returns what they have read and found.
func examine(ctx context.Context, options Options, checks []check) (s *session, findings []Finding) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s = &session{Options: options, rules: map[string]vpcRules{}, cluster: sync.OnceValue(func() (c cluster) {
		c.err = c.read(ctx, options)
		return c
	})}
	go s.cluster()

	// blockedBy maps each failed or skipped check to the check that failed.
	blockedBy := map[string]string{}
	for _, c := range checks {
		var found []Finding
		if i := slices.IndexFunc(c.needs, func(name string) bool { return blockedBy[name] != "" }); i >= 0 {
			blockedBy[c.name] = blockedBy[c.needs[i]]
			found = []Finding{skip("Blocked", "Needs the %s check to pass", blockedBy[c.name])}
		} else {
			found = c.run(s, ctx)
		}
		for _, finding := range found {
			if finding.Status == Fail && finding.Subject == "" {
				blockedBy[c.name] = c.name
			}
			finding.Check = c.name
			findings = append(findings, finding)
		}
	}
	return s, findings
}

// readOnly is a transport that lets nothing but reads out, whatever a check may come to call.
type readOnly struct{ next http.RoundTripper }

func (r readOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return nil, fmt.Errorf("doctor sends no %s", req.Method)
	}
	return r.next.RoundTrip(req)
}
