// Command suite is SIG Multicluster's conformance suite, unmodified. Ginkgo runs a suite only once per process, so each run is a process.
package main

import (
	"testing"

	"sigs.k8s.io/mcs-api/conformance"
)

func main() {
	everything := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(everything, []testing.InternalTest{{Name: "Conformance", F: conformance.TestConformance}}, nil, nil)
}
