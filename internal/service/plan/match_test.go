package plan

import (
	"net/netip"
	"strings"
	"testing"

	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
)

var (
	webMark   = marked("service=shop/web")
	frontMark = marked("shared=shop/front")
)

func TestFirstAddress(t *testing.T) {
	decisions{
		"a served Service needs nothing": {
			func(s *scene) { s.served("web", 443, "a") },
			[]string{"web is served"}},
		"a new Service gets a floating IP": {
			func(s *scene) { s.service("web", 443) },
			[]string{"allocate floating-ip v4: " + webMark, "web is pending"}},
		"or an external subnet": {
			func(s *scene) { s.service("web", 443, asSubnet) },
			[]string{"allocate external-subnet v4: " + webMark, "web is pending"}},
		"or the IP that it names": {
			func(s *scene) { s.service("web", 443, "floating-ip=203.0.113.9") },
			[]string{"allocate floating-ip 203.0.113.9: " + webMark, "web is pending"}},
		"unless that IP is taken": {
			func(s *scene) { s.service("web", 443, "floating-ip="+s.floatingIP("Terraform's", "").IP.String()) },
			[]string{"web is pending, AddressUnavailable"}},
		"a dual-stack Service gets one of each family": {
			func(s *scene) { s.node("a").addIPv6(); makeDualStack(s.service("web", 443)) },
			[]string{"allocate floating-ip v4: " + webMark, "allocate floating-ip v6: " + webMark, "web is pending"}},
		"and its first address is not published before the second exists": {
			func(s *scene) {
				s.node("a").addIPv6()
				makeDualStack(s.service("web", 443))
				s.floatingIP(webMark, "a")
			},
			[]string{"allocate floating-ip v6: " + webMark, "web is pending"}},
		"a pool is looked up first": {
			func(s *scene) { s.service("web", 443, "floating-ip-pool=private") },
			[]string{"find pool private", "web is pending"}},
		"and then allocated from": {
			func(s *scene) {
				s.service("web", 443, "floating-ip-pool=private")
				s.pools["private"] = oxideapi.Pool{ID: "private-id", Version: oxideapi.IPv4}
			},
			[]string{"allocate floating-ip v4 from private: " + webMark, "web is pending"}},
		"a pool of the wrong family gives no address": {
			func(s *scene) {
				s.service("web", 443, "floating-ip-pool=six")
				s.pools["six"] = oxideapi.Pool{ID: "six-id", Version: oxideapi.IPv6}
			},
			[]string{"web is pending, InvalidRequest"}},
		"nor does an invalid request": {
			func(s *scene) { s.service("web", 443, "floating-ip=nonsense") },
			[]string{"web is pending, InvalidRequest"}},
		"retain is in the mark from the start": {
			func(s *scene) { s.service("web", 443, "floating-ip-retain=true") },
			[]string{"allocate floating-ip v4: " + marked("service=shop/web retain"), "web is pending"}},
		"an allocated address is attached and published": {
			func(s *scene) { s.node("b").cordon(); s.service("web", 443); s.floatingIP(webMark, "") },
			[]string{"move web: attach 203.0.113.1 to a, status [203.0.113.1 a]", "web is pending"}},
		"another cluster's address is not ours": {
			func(s *scene) { s.service("web", 443); s.floatingIP("[oxide-ccm/v1 cluster=c2 service=shop/web]", "") },
			[]string{"allocate floating-ip v4: " + webMark, "web is pending"}},
		"an address deleted by hand is asked for again, and stays in the status meanwhile": {
			func(s *scene) { s.served("web", 443, "a"); s.addresses = nil },
			[]string{"allocate floating-ip v4, trying 203.0.113.1: " + webMark, "web is down"}},
	}.check(t)
}

func TestChangedRequest(t *testing.T) {
	const wanted = "floating-ip=203.0.113.2"
	decisions{
		"the old address serves while the new one is allocated": {
			func(s *scene) { s.served("web", 443, "a", wanted) },
			[]string{"allocate floating-ip 203.0.113.2: " + webMark, "web is served"}},
		"the new one joins it on its holder": {
			func(s *scene) { s.served("web", 443, "a", wanted); s.floatingIP(webMark, "") },
			[]string{"move web: attach 203.0.113.2 to a, status [203.0.113.2 a]", "web is served"}},
		"the old one is released once the status has dropped it": {
			func(s *scene) {
				web, old := s.served("web", 443, "a", wanted, "floating-ip-retain=true")
				old.Description = marked("service=shop/web retain")
				s.publish(web, s.floatingIP(marked("service=shop/web retain"), "a"), "a")
			},
			[]string{"release 203.0.113.1 and retain it", "web is served"}},
		"a new address that fits on no Node waits, and the old one serves": {
			func(s *scene) {
				web, _ := s.served("web", 22, "a", asSubnet)
				annotate(web, "address-type=")
				s.floatingIP(webMark, "")
			},
			[]string{"web is degraded, PortReserved"}},
		"a subnet that moves before it is published takes no port of its target": {
			func(s *scene) {
				web, _ := s.served("web", 443, "a")
				annotate(web, asSubnet)
				s.floatingIP(webMark, "a").Kind = oxideapi.ExternalSubnet
				s.served("other", 443, "b")
				s.node("a").cordon()
			},
			[]string{"web is degraded", "other is served"}},
		"an invalid request keeps the address": {
			func(s *scene) { s.served("web", 443, "a", "floating-ip=nonsense") },
			[]string{"web is degraded, InvalidRequest"}},
		"so does a misspelt key, whatever else is asked": {
			func(s *scene) { s.served("web", 443, "a", wanted, "floating-ip-pol=private") },
			[]string{"web is degraded, UnknownAnnotation"}},
		"such an address still fails over": {
			func(s *scene) { s.served("web", 443, "a", "floating-ip=nonsense"); s.node("a").notReady() },
			[]string{"move web: detach 203.0.113.1 from a, attach 203.0.113.1 to b, status [203.0.113.1 b]", "web is down, InvalidRequest"}},
		"retain is recorded in the mark": {
			func(s *scene) { s.served("web", 443, "a", "floating-ip-retain=true") },
			[]string{"mark 203.0.113.1: " + marked("service=shop/web retain"), "web is served"}},
		"and removed from it": {
			func(s *scene) { _, a := s.served("web", 443, "a"); a.Description = marked("service=shop/web retain") },
			[]string{"mark 203.0.113.1: " + webMark, "web is served"}},
		"of two addresses with one mark, the published one stays, and the other is an orphan": {
			func(s *scene) { s.floatingIP(webMark, ""); s.served("web", 443, "a") },
			[]string{"release 203.0.113.1 as an orphan", "web is served"}},
	}.check(t)
}

func TestBorrowing(t *testing.T) {
	borrowed := marked("service=shop/web borrowed")
	borrow := func(edit func(*scene, *oxideapi.Address)) func(*scene) {
		return func(s *scene) {
			s.settings.Adoptable = []string{"ip-*", "capi-*"}
			a := s.floatingIP("Front door", "")
			edit(s, a)
			s.service("web", 443, "floating-ip-name="+a.Name)
		}
	}
	refused := []string{"web is pending, AddressUnavailable"}
	decisions{
		"a floating IP that the last list lacks is looked for": {
			func(s *scene) { s.service("web", 443, "floating-ip-name=mine") },
			[]string{"find floating IP mine", "web is pending"}},
		"an adoptable one is marked as borrowed": {
			borrow(func(*scene, *oxideapi.Address) {}),
			[]string{"mark 203.0.113.1: " + borrowed, "web is pending"}},
		"the older of two Services gets it": {
			borrow(func(s *scene, a *oxideapi.Address) { s.service("old", 80, "floating-ip-name="+a.Name) }),
			[]string{"mark 203.0.113.1: " + marked("service=shop/old borrowed"), "old is pending", refused[0]}},
		"not one that is not adoptable": {borrow(func(s *scene, _ *oxideapi.Address) { s.settings.Adoptable = nil }), refused},
		"nor Cluster API's":             {borrow(func(_ *scene, a *oxideapi.Address) { a.Name = "capi-fip-prod" }), refused},
		"nor one that is attached":      {borrow(func(_ *scene, a *oxideapi.Address) { a.InstanceID = foreignInstance }), refused},
		"nor another CCM's":             {borrow(func(_ *scene, a *oxideapi.Address) { a.Description = oxideCCMDescription }), refused},
		"nor another namespace's": {
			borrow(func(_ *scene, a *oxideapi.Address) { a.Description = retainedFor("service=bank/old") }), refused,
		},
		"nor one with no room for the mark": {
			borrow(func(_ *scene, a *oxideapi.Address) { a.Description = strings.Repeat("x", 500) }), refused},
		"a Service that no longer names it gets its own": {
			func(s *scene) { _, a := s.served("web", 443, "a"); a.Description = borrowed },
			[]string{"allocate floating-ip v4: " + webMark, "web is served"}},
		"one that lost its mark is marked again, and stays in the status": {
			func(s *scene) {
				s.settings.Adoptable = []string{"*"}
				_, a := s.served("web", 443, "a", "floating-ip-name=ip-1")
				a.Description = "Front door"
			},
			[]string{"mark 203.0.113.1: " + borrowed, "web is served"}},
	}.check(t)
}

func TestTakeover(t *testing.T) {
	decisions{
		"an address of Oxide's own CCM is marked, and nothing else is done": {
			func(s *scene) { s.inherited("web", 443, "a") },
			[]string{"mark 203.0.113.1: " + webMark, "web is served"}},
		"a loadBalancerIP that it ignored is recorded": {
			func(s *scene) { web, _ := s.inherited("web", 443, "a"); web.Spec.LoadBalancerIP = "203.0.113.50" },
			[]string{"mark 203.0.113.1: " + marked("service=shop/web despite=203.0.113.50"), "web is served"}},
		"and stays ignored": {
			func(s *scene) {
				web, a := s.served("web", 443, "a")
				web.Spec.LoadBalancerIP, a.Description = "203.0.113.50", marked("service=shop/web despite=203.0.113.50")
			},
			[]string{"web is served"}},
		"once it is marked, the status gains its ports": {
			func(s *scene) { _, a := s.inherited("web", 443, "a"); a.Description = webMark },
			[]string{"status web [203.0.113.1 a]", "web is served"}},
		"the older of two on one port stays, even if the younger is marked first": {
			func(s *scene) {
				s.inherited("old", 443, "a")
				_, a := s.inherited("web", 443, "a")
				a.Description = webMark
			},
			[]string{"mark 203.0.113.1: " + marked("service=shop/old"), "status web [203.0.113.2]", "old is served", "web is degraded"}},
		"one in two statuses is left alone": {
			func(s *scene) { _, a := s.inherited("web", 443, "a"); s.publish(s.service("twin", 80), a, "a") },
			[]string{"web is degraded, AddressNotInherited", "twin is degraded, AddressNotInherited"}},
		"so is one on an instance that is no Node": {
			func(s *scene) { _, a := s.inherited("web", 443, "a"); a.InstanceID = foreignInstance },
			[]string{"web is down, AddressNotInherited"}},
		"and one of ours that lost its mark": {
			func(s *scene) { _, a := s.served("web", 443, "a"); a.Description = "Tidied up" },
			[]string{"web is degraded, AddressNotInherited"}},
		"whose twin of the other family still fails over": {
			func(s *scene) {
				s.node("a").addIPv6()
				s.node("b").addIPv6()
				web, a := s.served("web", 443, "a")
				makeDualStack(web)
				a.Description, s.floatingIP(webMark, "a").IP = "Tidied up", netip.MustParseAddr("2001:db8::1")
				s.node("a").notReady()
			},
			[]string{
				"move web: detach 2001:db8::1 from a, attach 2001:db8::1 to b, status [203.0.113.1 2001:db8::1 a fd00::2]",
				"web is down, AddressNotInherited",
			}},
		"an IP that has gone to somebody else is replaced": {
			func(s *scene) {
				_, a := s.served("web", 443, "a")
				a.Description, a.InstanceID = "Theirs", foreignInstance
			},
			[]string{"allocate floating-ip v4: " + webMark, "web is down"}},
	}.check(t)
}

func TestANewAddressThatFitsNowhereIsNotSaidToBeExposed(t *testing.T) {
	s := newScene()
	s.nodes("a")
	web, _ := s.served("web", 443, "a")
	s.served("blog", 80, "a")
	annotate(web, "floating-ip="+s.privateFloatingIP(webMark, "").IP.String())
	cause := resultOf(Plan(s.snapshot(noon), Memory{}, noon), web).Cause
	if !strings.HasPrefix(cause.Detail, "The new address cannot join the old one on Node a") {
		t.Errorf("the cause is %q", cause.Detail)
	}
}
