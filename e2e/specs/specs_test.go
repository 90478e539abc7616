// Package specs builds Kubernetes's own end-to-end specs for the network into a test binary. TestConformance
// in e2e/cluster/conformance runs that on the test bed. It is a module of its own, so that k8s.io/kubernetes stays out of the product's.
package specs

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"k8s.io/kubernetes/test/e2e/framework"

	// The first gives each spec its namespace's debug output and clean-up, and the second has the specs.
	_ "k8s.io/kubernetes/test/e2e/framework/debug/init"
	_ "k8s.io/kubernetes/test/e2e/network"
)

func TestMain(m *testing.M) {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	// Without one, the framework would try a default host.
	if framework.TestContext.KubeConfig == "" {
		fmt.Fprintln(os.Stderr, "run these specs with `make e2e-conformance`")
		os.Exit(2)
	}
	framework.AfterReadingAllFlags(&framework.TestContext)
	framework.TestContext.IPFamily = "ipv4"
	os.Exit(m.Run())
}

func TestSpecs(t *testing.T) {
	gomega.RegisterFailHandler(framework.Fail)
	suite, reporter := framework.CreateGinkgoConfig()
	ginkgo.RunSpecs(t, "Kubernetes", suite, reporter)
}
