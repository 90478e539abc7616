package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oxideccm/oxide-ccm/internal/config"
)

func (s *session) checkConfig(context.Context) (findings []Finding) {
	cfg, err := config.Load(s.CloudConfig, s.Getenv)
	if err == nil {
		s.cfg = cfg
		if s.CloudConfig == "" {
			return []Finding{ok("Valid", "The OXIDE_* variables are valid; with no --cloud-config, all else is at its default")}
		}
		return []Finding{ok("Valid", "%s is valid", s.CloudConfig)}
	}
	const remedy = "Correct the cloud config or the variable; the controller does not start until then."
	problems, listed := errors.AsType[config.Problems](err)
	if !listed {
		return []Finding{fail("InvalidConfig", "%v", err).withRemedy(remedy)}
	}
	for _, p := range problems {
		findings = append(findings, fail("InvalidConfig", "%s: %s", p.Key, p.Message).withRemedy(remedy))
	}
	return findings
}

// settings gives the values in force. It leaves out files, and all of the hook's URL that could hold a secret.
func settings(cfg *config.Config) map[string]string {
	init, balancer := cfg.NodeInit, cfg.LoadBalancer
	hook := ""
	if url := init.Hook.URL; url != nil {
		hook = url.Scheme + "://" + url.Host
	}
	var added []string
	for _, taint := range init.Taints.Add {
		added = append(added, taint.ToString())
	}
	return map[string]string{
		"oxide.host":                     cfg.Oxide.Host.String(),
		"oxide.project":                  cfg.Oxide.Project,
		"oxide.maxInFlight":              fmt.Sprint(cfg.Oxide.MaxInFlight),
		"oxide.qps":                      fmt.Sprint(cfg.Oxide.QPS),
		"clusterID":                      cfg.ClusterID,
		"nodes.region":                   cfg.Nodes.Region,
		"nodes.zone":                     cfg.Nodes.Zone,
		"nodes.externalAddresses":        fmt.Sprint(cfg.Nodes.ExternalAddresses),
		"nodes.outOfServiceTaint":        fmt.Sprint(cfg.Nodes.OutOfServiceTaint),
		"nodeInit.selector":              init.Selector.String(),
		"nodeInit.hook.url":              hook,
		"nodeInit.hook.timeout":          init.Hook.Timeout.String(),
		"nodeInit.hook.retryInterval":    init.Hook.RetryInterval.String(),
		"nodeInit.conditions":            strings.Join(init.Conditions, ","),
		"nodeInit.taints.waitFor":        strings.Join(init.Taints.WaitFor, ","),
		"nodeInit.taints.remove":         strings.Join(init.Taints.Remove, ","),
		"nodeInit.taints.add":            strings.Join(added, ","),
		"nodeInit.deadline":              init.Deadline.String(),
		"nodeInit.onDeadline":            string(init.OnDeadline),
		"loadBalancer.reservedPorts.tcp": portList(balancer.ReservedPorts.TCP),
		"loadBalancer.reservedPorts.udp": portList(balancer.ReservedPorts.UDP),
		"loadBalancer.adoptable":         strings.Join(balancer.Adoptable, ","),
		"loadBalancer.fenceFailedHolder": fmt.Sprint(balancer.FenceFailedHolder),
		"firewall.manage":                fmt.Sprint(cfg.Firewall.Manage),
		"routes.router":                  cfg.Routes.Router,
	}
}

func portList(ranges []config.PortRange) string {
	texts := make([]string, len(ranges))
	for i, r := range ranges {
		if texts[i] = fmt.Sprint(r.First); r.Last != r.First {
			texts[i] += fmt.Sprint("-", r.Last)
		}
	}
	return strings.Join(texts, ",")
}
