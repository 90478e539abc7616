package main

import (
	"strings"
	"time"

	"github.com/oxideccm/oxide-ccm/e2e/harness"
)

// inspect runs status and doctor beside a leader, on Nodes as kubelets report them.
func inspect(r *run) {
	const nodes, services = 5000, 10
	r.start("")
	r.joinLikeKubelets(nodes)
	r.expose(services)
	r.cluster.awaitServices(services)
	time.Sleep(conditionsSettle)
	measure := func(name string, subcommand func(harness.CCMOptions) harness.Diagnosis) {
		r.Rack.ResetStats()
		start, diagnosis := time.Now(), subcommand(harness.CCMOptions{})
		r.record(name+", seconds", time.Since(start).Seconds())
		r.record(name+", peak memory, MiB", float64(diagnosis.PeakMemory)/(1<<20))
		r.record(name+", Oxide calls", float64(r.Rack.Calls()))
		r.record(name+", lines", float64(strings.Count(diagnosis.Output, "\n")))
	}
	measure("status", r.RunStatus)
	measure("doctor", r.RunDoctor)
}
