package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	oxideapi "github.com/oxideccm/oxide-ccm/internal/oxide/api"
	"github.com/oxideccm/oxide-ccm/internal/oxide/inventory"
	"github.com/oxideccm/oxide-ccm/internal/report/reasons"
	"github.com/oxideccm/oxide-ccm/internal/service/firewall"
	"github.com/oxideccm/oxide-ccm/internal/service/plan"
)

// vpcRules is one reading of a VPC's firewall.
type vpcRules struct {
	firewall.Ruleset
	stored oxideapi.Firewall
	// subnets maps IDs to the names by which rules target them.
	subnets map[string]string
}

func (r vpcRules) nicOf(instance *inventory.Instance) firewall.NIC {
	return firewall.NICOf(instance, r.subnets)
}

func (s *session) checkFirewall(ctx context.Context) []Finding {
	findings := s.findDisputedRules(ctx)
	if len(s.outlook.Services) == 0 {
		return append(findings, noServices)
	}
	for _, f := range s.outlook.Services {
		found, err := s.reviewService(ctx, f)
		if err != nil {
			return append(findings, s.unreadableRules(err))
		}
		findings = append(findings, found...)
	}
	for _, id := range slices.Sorted(maps.Keys(s.rules)) {
		if err := s.rules[id].stored.CheckLossless(); err != nil && s.cfg.Firewall.Manage {
			findings = append(findings, fromWarning("VPC "+id, firewall.NotUpdated(err)))
		}
	}
	return findings
}

// findDisputedRules looks in every VPC, as the controller does, for rules that have our mark and may be another cluster's.
func (s *session) findDisputedRules(ctx context.Context) (findings []Finding) {
	if !s.cfg.Firewall.Manage {
		return nil
	}
	exposures := map[string]firewall.Exposure{}
	for _, f := range s.outlook.Services {
		exposures[nameOf(f.Service)] = f.Exposure
	}
	vpcs, err := s.api.VPCs(ctx, s.inv.Project().ID)
	if err != nil {
		return []Finding{unreadable("the project's VPCs", err).about("VPCs")}
	}
	for _, vpc := range vpcs {
		// A VPC that cannot be read is reported if it has a holder. The controller changes nothing there.
		stored, _ := s.api.Firewall(ctx, vpc.Id)
		claim := firewall.NewClaim(s.cfg.ClusterID, stored.Rules, func(name string) firewall.Exposure { return exposures[name] }, s.isStranger)
		for _, service := range slices.Sorted(maps.Keys(claim.Warnings)) {
			findings = append(findings, fromWarning("VPC "+string(vpc.Name), claim.Warnings[service]))
		}
	}
	return findings
}

// rulesOf reads a VPC's rules once.
func (s *session) rulesOf(ctx context.Context, id string) (vpcRules, error) {
	if rules, read := s.rules[id]; read {
		return rules, nil
	}
	stored, err := s.api.Firewall(ctx, id)
	if err != nil {
		return vpcRules{}, err
	}
	subnets, err := firewall.SubnetNames(ctx, s.api, id, stored.Rules)
	if err == nil {
		s.rules[id] = vpcRules{firewall.NewRuleset(stored.Rules), stored, subnets}
	}
	return s.rules[id], err
}

func (s *session) unreadableRules(err error) Finding {
	switch {
	case !errors.Is(err, oxideapi.ErrLossy):
		return unreadable("the VPC's firewall rules", err)
	case s.cfg.Firewall.Manage:
		return fromWarning("", firewall.NotUpdated(err))
	}
	return fromWarning("", firewall.Unchecked(err))
}

func (s *session) reviewService(ctx context.Context, f plan.Forecast) (findings []Finding, err error) {
	name, requirement := nameOf(f.Service), firewall.RequirementOf(f.Exposure, s.cfg.LoadBalancer.ReservedPorts)
	for _, warning := range requirement.Warnings {
		findings = append(findings, fromWarning(name, warning))
	}
	holders := slices.DeleteFunc(slices.Clone(f.Exposure.Holders), func(holder firewall.Holder) bool { return holder.VPCID == "" })
	if len(holders) == 0 {
		return append(findings, skip("NoHolder", "It has no holder to judge the rules for").about(name)), nil
	}
	for _, holder := range holders {
		rules, err := s.rulesOf(ctx, holder.VPCID)
		if err != nil {
			return nil, err
		}
		instance := s.inv.Get(holder.InstanceName)
		review := rules.Review(requirement.In(holder.Families), rules.nicOf(instance), f.Exposure.Candidates(holder.VPCID))
		for _, warning := range review.Warnings {
			finding := fromWarning(name, warning)
			ruleMissing := warning.Reason == reasons.FirewallRuleMissing || warning.Reason == reasons.FirewallPartlyClosed
			if s.cfg.Firewall.Manage && ruleMissing && review.RulesWouldOpen {
				finding.Message = fmt.Sprintf("The VPC firewall lacks a rule for it on instance %s", instance.Name)
				finding.Remedy = reasons.FirewallRuleNotWritten.PlainRemedy()
				// The rule cannot be there before the controller has put the address on that instance.
				if len(f.Inherited) > 0 || !slices.ContainsFunc(f.Addresses, func(a oxideapi.Address) bool { return a.InstanceID == instance.Id }) {
					finding.Status = Warn
				}
			}
			findings = append(findings, finding)
		}
	}
	return orElse(findings, ok("Admitted", "The rules admit its clients on instance %s", holders[0].InstanceName).about(name)), nil
}
