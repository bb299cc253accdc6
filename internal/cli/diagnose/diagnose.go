// Package diagnose checks an install, and gives the fix for each fault that it finds.
//
// It changes nothing in the cluster. One cause is one finding, however many services it affects, so a check that can find a cause
// runs before the checks that find its effects. A check that the user may not make is reported as unknown, and never as passed.
package diagnose

import (
	"context"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/source"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const asAdministrator = "run this as a cluster administrator"

// diagnosis is one run of the checks.
type diagnosis struct {
	install.Target
	*survey.Survey
	report
}

// Run makes every check, and returns the findings in the order of the checks.
func Run(ctx context.Context, s install.Target) ([]judge.Finding, error) {
	d := &diagnosis{Target: s, report: report{check: "crd"}}
	served, err := d.checkCRD(ctx)
	if err != nil {
		return nil, err
	}
	if served {
		d.Survey, err = survey.Take(ctx, s)
	} else {
		// Without the CRD there is nothing to survey, but the install can still be checked.
		d.Survey = &survey.Survey{Exports: &survey.Exports{}}
		d.Installs, err = s.FindInstalls(ctx)
		d.Settings = d.Installs.Settings()
	}
	if err != nil {
		return nil, err
	}
	for _, check := range []struct {
		name   string
		run    func(context.Context) error
		canRun bool
	}{
		{"corefile", d.checkCorefiles, true},
		{"path", d.checkPath, true},
		{"replicas", d.checkReplicas, true},
		{"access", d.checkAccess, true},
		{"hub", d.checkHub, true},
		{"members", d.checkMembers, served},
		{"allocation", d.checkAllocator, served},
		{"allocation", d.checkServiceLB, true},
		{"ledger", d.checkLedger, served},
		{"leftovers", d.checkLeftovers, served},
		{"controller", d.checkController, served},
		{"imports", func(ctx context.Context) error { return d.Own.ReadPods(ctx, s) }, served},
		{"imports", d.checkImports, served},
		{"imports", d.checkWriters, served},
		{"extend", d.checkExtended, served},
		{"exports", d.checkExports, served},
		{"trust", d.checkTrust, served},
		{"selector", d.checkSelector, true},
		{"shortcut", d.checkShortcut, true},
	} {
		if !check.canRun {
			continue
		}
		d.check = check.name
		if err := check.run(ctx); kube.Denied(err) {
			d.unknown(asAdministrator, "this check is incomplete: %v", err)
		} else if err != nil {
			return nil, err
		}
	}
	return d.finish(), nil
}

func (d *diagnosis) checkCRD(ctx context.Context) (served bool, err error) {
	const fix = "kubectl apply -f the ServiceImport CRD from sigs.k8s.io/mcs-api, in config/crd"
	const vendorFix = "use that platform's own DNS for those, or export the services with the MCS API: `kubectl clusterset join` sets it up"
	version, err := d.Cluster.ServedVersion(ctx, mcs.GroupName, mcs.ServiceImportPluralName, kube.MCSVersions[:]...)
	if err != nil {
		return false, err
	}
	if version != "" && version != kube.MCSVersions[0] {
		d.note(fix, "ServiceImport is served only as %s, which works but is the older version", version)
	}
	switch vendor := source.VendorNotice(ctx, d.Cluster); {
	case vendor != "" && version != "":
		d.note(vendorFix, "%s", vendor)
	case vendor != "":
		d.problem(vendorFix, "%s", vendor)
	case version == "":
		d.problem(fix, "the ServiceImport CRD is missing, or serves neither %s", strings.Join(kube.MCSVersions[:], " nor "))
	}
	return version != "", nil
}
