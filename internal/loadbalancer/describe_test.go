package loadbalancer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/oxideccm/oxide-ccm/internal/inventory"
	"github.com/oxideccm/oxide-ccm/internal/kube"
	"github.com/oxideccm/oxide-ccm/internal/oxideapi"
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
			if diff := cmp.Diff(slices.Sorted(slices.Values(test.want)), slices.Sorted(slices.Values(s.decide(t)))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// decide plans one pass, with no job running, and describes what it decided.
func (s *scene) decide(t *testing.T) (lines []string) {
	b := newBook(nil, clusterID)
	for _, a := range s.addresses {
		b.put(*a)
	}
	for name, pool := range s.pools {
		b.putPool(poolKey{oxideapi.FloatingIP, name}, pool)
	}
	ctl := &Controller{api: &oxideapi.Client{}, inv: inventory.New(t.Context(), nil, ""), jobs: newJobs(kube.NewSignal()), shuns: newShuns()}
	ctl.jobs.start = func(func()) {}
	var all []*host
	for _, m := range s.machines {
		h := newHost(m.node, m.instance, m.silent)
		h.overdue, all = m.overdue, append(all, h)
		if m.attachBackoff {
			ctl.shuns.add(m.node.Name)
		}
	}
	w := &world{cfg: s.settings, cluster: clusterID, ledger: b.snapshot(), hosts: indexHosts(all)}
	w.add(s.services, func(service *corev1.Service) []*discoveryv1.EndpointSlice { return s.endpoints["shop/"+service.Name] })
	claims, releases := ctl.plan(t.Context(), w)

	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, c := range claims {
		for _, n := range c.needs {
			switch n := n.(type) {
			case allocate:
				from := string(n.Version) + strings.TrimSuffix(" from "+n.Pool, " from ")
				if n.IP.IsValid() {
					from = n.IP.String()
				} else if n.former.IsValid() {
					from += ", trying " + n.former.String()
				}
				say("allocate %s %s: %s", n.kind, from, n.Description)
			case remark:
				say("mark %s: %s", n.address.IP, n.mark)
			case findPool:
				say("find pool %s", n.key.nameOrID)
			case findAddress:
				say("find floating IP %s", n.nameOrID)
			}
		}
		if m := w.move(c); ctl.jobs.running(moveKey(c.owner)) && m.planned {
			say("announce %s on %s", c.owner.name, m.target.node.Name)
		} else if ctl.jobs.running(moveKey(c.owner)) {
			var steps []string
			after := slices.Clone(m.held)
			for i, a := range m.held {
				moved := *a
				if after[i] = &moved; slices.Contains(m.leaving, a) {
					steps, moved.InstanceID = append(steps, fmt.Sprintf("detach %s from %s", a.IP, s.nameOf(a.InstanceID))), ""
				}
				if slices.Contains(m.arriving, a) {
					steps, moved.InstanceID = append(steps, fmt.Sprintf("attach %s to %s", a.IP, m.target.node.Name)), m.target.instance.Id
				}
			}
			say("move %s: %s", c.owner.name, strings.Join(append(steps, "status "+s.describeStatus(m.status(c.members[0], after, false))), ", "))
		}
		for _, member := range c.members {
			if ctl.jobs.running(jobKey{verb: "status", owner: ownerOf(member.Service)}) {
				entries := w.withdrawn(member, c.decision.WithdrawFrom)
				if hasStatus(member.Service, entries) {
					entries = w.leftover(member)
				}
				say("status %s %s", member.Name, s.describeStatus(entries))
			}
			line := fmt.Sprint(member.Name, " is ", w.state(c))
			for _, warning := range member.warnings {
				line += ", " + warning.Reason
			}
			say("%s", line)
		}
	}
	for _, r := range releases {
		say("release %s%s", r.address.IP, map[bool]string{true: " and retain it"}[r.keep])
	}
	for _, h := range all {
		if ctl.jobs.running(jobKey{verb: "fence", subject: h.node.Name}) {
			say("restart %s", h.node.Name)
		}
	}
	return lines
}
