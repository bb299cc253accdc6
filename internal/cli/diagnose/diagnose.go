// Package diagnose checks an install, and gives the fix for each fault that it finds.
package diagnose

import (
	"context"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/source"

	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// The severities of a finding.
const (
	SeverityProblem = "problem"
	SeverityUnknown = "unknown" // a check could not be made
	SeverityNote    = "note"    // does not fail the command
)

// Finding is one thing that is wrong or could not be checked, with its fix.
type Finding struct {
	Severity string `json:"severity"`
	Check    string `json:"check"`
	Message  string `json:"message"`
	Fix      string `json:"fix"`
}

// diagnosis collects findings under the name of the check that is running.
type diagnosis struct {
	install.Target
	*survey.Survey
	check    string
	findings []Finding
}

func (d *diagnosis) problem(fix, format string, args ...any) {
	d.findings = append(d.findings, Finding{SeverityProblem, d.check, fmt.Sprintf(format, args...), fix})
}

func (d *diagnosis) unknown(fix, format string, args ...any) {
	d.findings = append(d.findings, Finding{SeverityUnknown, d.check, fmt.Sprintf(format, args...), fix})
}

func (d *diagnosis) note(fix, format string, args ...any) {
	d.findings = append(d.findings, Finding{SeverityNote, d.check, fmt.Sprintf(format, args...), fix})
}

// Run makes every check.
func Run(ctx context.Context, s install.Target) ([]Finding, error) {
	d := &diagnosis{Target: s, check: "crd", findings: []Finding{}}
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
		{"ledger", d.checkLedger},
		{"leftovers", d.checkLeftovers},
		{"imports", d.checkImports},
		{"controller", d.checkController},
		{"exports", d.checkExports},
	} {
		d.check = check.name
		err := check.run(ctx)
		if kube.Denied(err) {
			d.unknown("run this as a cluster administrator", "this check is incomplete: %v", err)
		} else if err != nil {
			return nil, err
		}
	}
	return d.findings, nil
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

func (d *diagnosis) checkImports(context.Context) error {
	for _, service := range d.Imports() {
		key := service.Import.Key
		served := d.Snapshot.Service(key)
		if served == nil {
			continue
		}
		for _, drop := range served.Dropped {
			d.problem("correct the object, or the controller that writes it", "ServiceImport %s: ignoring %s", key, drop)
		}
		if served.State == cache.Unassigned || (d.Settings.Allocate && d.Waiting(service)) {
			why, fix := d.WhyNoAddress(service)
			d.problem(fix, "ServiceImport %s: %s", key, why)
		}
		warning, fix := d.Warning(service)
		if warning != "" {
			d.problem(fix, "ServiceImport %s: %s", key, warning)
		}
		if service.Import.Traffic.NodeOnly && d.Settings.Route {
			d.note("use `allocate service`", "ServiceImport %s has internalTrafficPolicy Local, which does not hold for a pool's address", key)
		}
		if service.Import.Traffic.NodeOnly && d.Settings.Allocate && len(d.Settings.Pool) == 0 && d.Settings.ClusterID == "" {
			d.problem(
				"set cluster_id in the Corefile",
				"ServiceImport %s has internalTrafficPolicy Local, and no endpoint is known to be local",
				key,
			)
		}
	}
	return nil
}
