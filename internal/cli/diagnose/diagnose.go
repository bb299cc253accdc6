// Package diagnose checks an install, and gives the fix for each fault that it finds.
package diagnose

import (
	"context"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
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

// Run makes every check.
func Run(ctx context.Context, s install.Target) ([]Finding, error) {
	d := &diagnosis{Target: s, report: report{check: "crd"}}
	served, err := d.checkCRD(ctx)
	if err != nil {
		return nil, err
	}
	if served {
		d.Survey, err = survey.Take(ctx, s)
	} else { // the checks of the install can still run
		d.Survey = &survey.Survey{Exports: &survey.Exports{}}
		d.Installs, err = s.FindInstalls(ctx)
		d.Settings = d.Installs.Settings()
	}
	if err != nil {
		return nil, err
	}
	// A cause comes before the checks that find its effects.
	for _, check := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"corefile", d.checkCorefiles},
		{"path", d.checkPath},
		{"replicas", d.checkReplicas},
		{"access", d.checkAccess},
		{"hub", d.checkHub},
		{"members", d.checkMembers},
		{"allocation", d.checkAllocator},
		{"allocation", d.checkServiceLB},
		{"ledger", d.checkLedger},
		{"leftovers", d.checkLeftovers},
		{"controller", d.checkController},
		{"imports", func(ctx context.Context) error { return d.ReadPods(ctx, d.Target) }},
		{"imports", d.checkImports},
		{"imports", d.checkWriters},
		{"exports", d.checkExports},
		{"trust", d.checkTrust},
		{"selector", d.checkSelector},
		{"shortcut", d.checkShortcut},
	} {
		d.check = check.name
		err := check.run(ctx)
		if kube.Denied(err) {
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
	vendor := source.VendorNotice(ctx, d.Cluster)
	for i, version := range kube.MCSVersions {
		request := d.Cluster.Discovery().RESTClient().Get().AbsPath("/apis", mcs.GroupName, version, mcs.ServiceImportPluralName)
		err := request.Param("limit", "1").Do(ctx).Error()
		if kube.NotServed(err) {
			continue
		}
		if err == nil && i > 0 {
			d.note(fix, "ServiceImport is served only as %s, which works but is the older version", version)
		}
		if vendor != "" {
			d.note(vendorFix, "%s", vendor)
		}
		return true, err
	}
	if vendor != "" {
		d.problem(vendorFix, "%s", vendor)
		return false, nil
	}
	d.problem(fix, "the ServiceImport CRD is missing, or serves neither %s", strings.Join(kube.MCSVersions[:], " nor "))
	return false, nil
}
