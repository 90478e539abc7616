package plan

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/oxideccm/oxide-ccm/internal/service/request"
)

func TestSharing(t *testing.T) {
	both := []string{"dns is served", "web is served"}
	andBoth := func(lines ...string) []string { return slices.Concat(lines, both) }
	newcomer := func(port int32, annotations ...string) func(*scene) {
		return func(s *scene) { s.sharers("a"); s.service("new", port, append(annotations, "shared-ip=front")...) }
	}
	joins := andBoth("status new [203.0.113.1 a]", "new is pending")
	refused := andBoth("new is pending, SharedIPConflict")
	decisions{
		"two new sharers get one address": {
			func(s *scene) { s.service("dns", 53, "shared-ip=front"); s.service("web", 443, "shared-ip=front") },
			[]string{"allocate floating-ip v4: " + frontMark, "dns is pending", "web is pending"}},
		"a newcomer joins":                  {newcomer(80), joins},
		"it may name the IP that they have": {newcomer(80, "floating-ip=203.0.113.1"), joins},
		"but no other":                      {newcomer(80, "floating-ip=203.0.113.9"), refused},
		"nor another type":                  {newcomer(80, asSubnet), refused},
		"nor a sharer's port":               {newcomer(443), refused},
		"nor a reserved one":                {newcomer(22), andBoth("new is pending, SharedIPConflict, PortReserved")},
		"its request must be valid": {
			newcomer(80, "floating-ip=nonsense"), andBoth("new is pending, InvalidRequest, SharedIPConflict"),
		},
		"a pool that it names is looked up first": {newcomer(80, "floating-ip-pool=default"), andBoth("find pool default", "new is pending")},
		"they move to a Node that has the newcomer's port free": {
			func(s *scene) { newcomer(80)(s); s.served("other", 80, "a") },
			[]string{"announce front on b", "dns is degraded", "web is degraded", "new is pending, SharedIPConflict", "other is served"}},
		"a served Service does not join an address that is on a dead Node": {
			func(s *scene) {
				s.sharers("a")
				s.served("new", 80, "b", "shared-ip=front")
				s.node("a").notReady()
			},
			[]string{
				"move front: detach 203.0.113.1 from a, attach 203.0.113.1 to b, status [203.0.113.1 b]",
				"dns is down", "web is down", "new is degraded, SharedIPConflict",
			}},
		"the first to share brings its own address": {
			func(s *scene) { s.served("web", 443, "a", "shared-ip=front") },
			[]string{"mark 203.0.113.1: " + frontMark, "web is served"}},
		"one that leaves gets a new address, and shows the shared one until then": {
			func(s *scene) { _, web, _ := s.sharers("a"); annotate(web, "shared-ip=") },
			[]string{"allocate floating-ip v4: " + webMark, "dns is served", "web is served"}},
		"the last to leave keeps it": {
			func(s *scene) {
				_, web, _ := s.sharers("a")
				annotate(web, "shared-ip=")
				s.services = []*corev1.Service{web}
			},
			[]string{"mark 203.0.113.1: " + webMark, "web is served"}},
		"a misspelt key is no leaving": {
			func(s *scene) { _, web, _ := s.sharers("a"); annotate(web, "shared-ip=", "shared_ip=front") },
			[]string{"dns is served", "web is degraded, UnknownAnnotation"}},
		"a sharer that no Node can serve does not hold up a failover": {
			func(s *scene) {
				_, web, _ := s.sharers("a")
				annotate(web, "node-selector=edge")
				s.node("a").notReady()
			},
			[]string{"move front: detach 203.0.113.1 from a, attach 203.0.113.1 to b, status [203.0.113.1 b]", "dns is down",
				"web is down, SharedIPConflict"}},
		"Local sharers go where both have an endpoint": {
			func(s *scene) { dns, web, _ := s.sharers("a"); s.makeLocal(dns, "a", "b"); s.makeLocal(web, "b") },
			[]string{"announce front on b", "dns is degraded", "web is down"}},
		"on a subnet, an edit that takes a sharer's port empties the edited status": {
			func(s *scene) { dns, _, _ := s.sharers("a", asSubnet); dns.Spec.Ports[0].Port = 443 },
			[]string{"status dns []", "dns is degraded, SharedIPConflict", "web is served"}},
		"on a subnet, a newcomer waits for a port that a deleted sharer's status still has": {
			func(s *scene) {
				_, web, _ := s.sharers("a", asSubnet)
				markDeleted(web)
				s.service("new", 443, asSubnet, "shared-ip=front")
			},
			[]string{"list", "dns is served", "new is pending"}},
		"a shared address stays retained when the sharer that asked has gone": {
			func(s *scene) { _, _, a := s.sharers("a"); a.Description = marked("shared=shop/front retain") },
			both},
		"until a sharer says false": {
			func(s *scene) {
				_, web, a := s.sharers("a")
				a.Description = marked("shared=shop/front retain")
				annotate(web, "floating-ip-retain=false")
			},
			andBoth("mark 203.0.113.1: " + frontMark)},
	}.check(t)
}

func TestAFormerSharersHolderIsNotOpenedForTheOthers(t *testing.T) {
	s := newScene()
	s.nodes("a", "b")
	dns, web, old := s.sharers("a")
	dns.Annotations[request.AnnotationAddress] = "203.0.113.2"
	web.Annotations[request.AnnotationAddress] = old.IP.String()
	s.publish(dns, s.floatingIP(old.Description, "b"), "b")
	for _, exposure := range Plan(s.snapshot(epoch), Memory{}, noon).Exposures {
		if exposure.Service == dns && (len(exposure.Holders) != 1 || exposure.Holders[0].InstanceName != "b") {
			t.Errorf("dns is opened on %v", exposure.Holders)
		}
	}
}

func TestARenamedSharerDisturbsNoOther(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	_, web, _ := l.sharers("a")
	markDeleted(web)
	l.service("web2", 443, "shared-ip=front")
	l.pass(0, "list", "dns is served", "web2 is pending, SharedIPConflict")
	l.services = slices.Delete(l.services, 1, 2)
	l.pass(0, "status web2 [203.0.113.1 a]", "dns is served", "web2 is pending")
}

func TestAWriteUnderWayKeepsItsPortOfASharedSubnet(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	dns, _, _ := l.sharers("a", asSubnet)
	l.service("new", 80, asSubnet, "shared-ip=front")
	l.pass(0, "status new [203.0.113.1]", "dns is served", "web is served", "new is pending")
	dns.Spec.Ports[0].Port = 80
	l.pass(0, "dns is served", "web is served", "new is pending, SharedIPConflict")
}

func TestANewSharerTakesNoPortWhileOxideIsUnread(t *testing.T) {
	l := newLoop(t)
	l.services, l.addresses = nil, nil
	l.sharers("a")
	l.service("new", 80, "shared-ip=front")
	// Oxide's own CCM lists no ports, so only the order of the slots could settle a clash with this one.
	old, _ := l.inherited("old", 80, "a")
	old.CreationTimestamp.Time = epoch
	l.edit = func(s *Snapshot) { s.Unconfirmed = errors.New("no answer") }
	l.pass(0, "dns is degraded, SyncFailed", "web is degraded, SyncFailed", "old is degraded, SyncFailed", "new is pending, SyncFailed")
}

func TestASharedAddressStaysWhileItsPortsPassToOtherSharers(t *testing.T) {
	decisions{
		"when all are renamed": {
			func(s *scene) {
				dns, web, _ := s.sharers("a")
				markDeleted(dns)
				markDeleted(web)
				s.service("web2", 443, "shared-ip=front")
			},
			[]string{"list", "web2 is pending"}},
		"or merged": {
			func(s *scene) {
				dns, web, _ := s.sharers("a")
				markDeleted(web)
				dns.Spec.Ports = append(dns.Spec.Ports, web.Spec.Ports...)
			},
			[]string{"list", "dns is served"}},
	}.check(t)
}
