package config

import (
	"errors"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

// schema lists every key of the cloud config. The Oxide token's file is only
// named here, as a variable may replace it.
func schema(c *Config, tokenFile *string) field {
	hook, taints, reserved := &c.NodeInit.Hook, &c.NodeInit.Taints, &c.LoadBalancer.ReservedPorts
	return section(map[string]field{
		"oxide": section(map[string]field{
			"host":        scalar(&c.Oxide.Host, parseHost),
			"project":     scalar(&c.Oxide.Project, ParseNameOrID),
			"tokenFile":   scalar(tokenFile, verbatim),
			"caFile":      scalar(&c.Oxide.RootCAs, readCAs),
			"maxInFlight": scalar(&c.Oxide.MaxInFlight, parseCount),
			"qps":         scalar(&c.Oxide.QPS, parseRate),
		}),
		"clusterID": scalar(&c.ClusterID, parseLabelValue),
		"nodes": section(map[string]field{
			"region":            scalar(&c.Nodes.Region, parseLabelValue),
			"zone":              scalar(&c.Nodes.Zone, parseLabelValue),
			"externalAddresses": scalar(&c.Nodes.ExternalAddresses, parseBool),
			"outOfServiceTaint": scalar(&c.Nodes.OutOfServiceTaint, parseBool),
			"trustNames":        scalar(&c.Nodes.TrustNames, parseBool),
			"ignoreSelector":    scalar(&c.Nodes.Ignore, parseSelector),
		}),
		"nodeInit": section(map[string]field{
			"selector": scalar(&c.NodeInit.Selector, parseSelector),
			"hook": section(map[string]field{
				"url":           scalar(&hook.URL, parseURL),
				"caFile":        scalar(&hook.RootCAs, readCAs),
				"tokenFile":     scalar(&hook.Token, TokenFromFile),
				"timeout":       scalar(&hook.Timeout, parseDuration),
				"retryInterval": scalar(&hook.RetryInterval, parseDuration),
			}),
			"conditions": scalars(&c.NodeInit.Conditions, parseConditionType),
			"taints": section(map[string]field{
				"waitFor": scalars(&taints.WaitFor, parseTaintKey),
				"remove":  scalars(&taints.Remove, parseTaintKey),
				"add":     list(&taints.Add, taint),
			}),
			"deadline":   scalar(&c.NodeInit.Deadline, parseDuration),
			"onDeadline": scalar(&c.NodeInit.OnDeadline, oneOf(Hold, Release)),
		}),
		"loadBalancer": section(map[string]field{
			"reservedPorts": section(map[string]field{
				"tcp": scalars(&reserved.TCP, parsePortRange),
				"udp": scalars(&reserved.UDP, parsePortRange),
			}),
			"adoptable":         scalars(&c.LoadBalancer.Adoptable, parseGlob),
			"fenceFailedHolder": scalar(&c.LoadBalancer.FenceFailedHolder, parseBool),
		}),
		"firewall": section(map[string]field{"manage": scalar(&c.Firewall.Manage, parseBool)}),
		"routes":   section(map[string]field{"router": scalar(&c.Routes.Router, ParseNameOrID)}),
	})
}

func taint(into *corev1.Taint) field {
	fields := section(map[string]field{
		"key":    scalar(&into.Key, parseTaintKey),
		"value":  scalar(&into.Value, parseLabelValue),
		"effect": scalar(&into.Effect, oneOf(corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)),
	})
	return func(key string, value *yaml.Node) Problems {
		problems := fields(key, value)
		if into.Key == "" && !problems.mention(key, key+".key") {
			problems.add(key+".key", errors.New("is required"))
		}
		if into.Effect == "" && !problems.mention(key, key+".effect") {
			problems.add(key+".effect", errors.New("is required: NoSchedule, PreferNoSchedule or NoExecute"))
		}
		return problems
	}
}
