package plan

import (
	"fmt"
	"slices"
	"testing"

	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
)

func TestPreviewLooksPastTheTakeover(t *testing.T) {
	s := newScene()
	s.nodes("a", "b")
	s.inherited("first", 443, "a")
	s.inherited("second", 443, "a")
	s.service("new", 80)
	s.service("borrower", 81, "floating-ip-name=absent")
	unusedByAny := s.floatingIP(oxideCCMDescription, "")

	outlook := Preview(s.snapshot(noon), noon)
	forecasts, unused := outlook.Services, outlook.Unclaimed
	var got []string
	for _, f := range forecasts {
		got = append(got, fmt.Sprintf("%s on %q: inherits %d, allocates %d, has %d holders and %d warnings",
			f.Service.Name, f.Decision.Node, len(f.Inherited), len(f.Allocations), len(f.Exposure.Holders), len(f.Warnings)))
	}
	want := []string{
		`first on "a": inherits 1, allocates 0, has 1 holders and 0 warnings`,
		`second on "b": inherits 1, allocates 0, has 1 holders and 0 warnings`,
		`new on "b": inherits 0, allocates 1, has 0 holders and 0 warnings`,
		`borrower on "": inherits 0, allocates 0, has 0 holders and 1 warnings`,
	}
	if !slices.Equal(got, want) || !slices.Equal(unused, []oxideapi.Address{*unusedByAny}) {
		t.Errorf("got %q and the unused addresses %v", got, unused)
	}
}

func TestPreviewAsksOfTheFirewallWhatThePlanDoes(t *testing.T) {
	for name, given := range map[string]func(*scene){
		"families on different Nodes": func(s *scene) {
			s.node("b").addIPv6()
			web, _ := s.served("web", 443, "a")
			makeDualStack(web)
			s.floatingIPv6(webMark, "b")
		},
		"a dark address that has left the status": func(s *scene) {
			s.served("web", 443, "a", "address-count=2")
			s.floatingIP(marked("service=shop/web index=1"), "b")
			s.node("b").notReady()
		},
	} {
		s := newScene()
		s.nodes("a", "b")
		given(s)
		want := Plan(s.snapshot(noon), Memory{}, noon).Exposures[0].Holders
		if got := Preview(s.snapshot(noon), noon).Services[0].Exposure.Holders; len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s: got the holders %v, want %v", name, got, want)
		}
	}
}
