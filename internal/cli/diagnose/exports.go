package diagnose

import (
	"cmp"
	"context"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func (d *diagnosis) checkController(ctx context.Context) error {
	if d.Snapshot == nil { // without the ServiceImport CRD, nothing was surveyed
		return nil
	}
	deployments, err := d.Controllers(ctx)
	if err != nil || (len(deployments) == 0 && !d.Exports.HasRun) {
		return err
	}
	d.judgeController()
	for _, deployment := range deployments {
		if deployment.Ready == 0 {
			d.symptom(survey.ControllerDown, "read its pods' logs and Events", "%s has no ready replica", deployment)
		}
		if err := d.checkRules(ctx, deployment.Account(), d.controllerRules()); err != nil {
			return err
		}
	}
	return nil
}

func (d *diagnosis) judgeController() {
	if !d.Exports.CRDServed {
		d.problem("kubectl apply -f the ServiceExport CRD from sigs.k8s.io/mcs-api, in config/crd", "the ServiceExport CRD is missing")
	}
	if d.Exports.Leader == "" && !d.LeasesHidden {
		d.symptom(survey.ControllerDown, survey.ControllerFix, "no replica holds the Lease %s", marks.ControllerLease)
	} else {
		d.checkHubExports()
	}
}

func (d *diagnosis) checkHubExports() {
	onHub := d.Exports.OnHub
	if onHub == nil {
		d.hubUnchecked("the controller's hub was not checked")
		return
	}
	id := d.Settings.ClusterID
	noLease := len(onHub.Members) == 0 || (id != "" && onHub.Members[id] == nil)
	if noLease && d.findingFor(survey.HubDown) == nil {
		d.problem("check --hub-namespace, that cluster_id is the controller's ID, and the controller's log",
			"the hub's %s namespace has no Lease %s", onHub.Client.Namespace, hub.MemberName(cmp.Or(id, "*")))
	}
	for _, object := range onHub.Objects {
		if object.Damage == nil {
			continue
		}
		fix := "delete it, and its member writes it again"
		if object.LaterFormat {
			fix = "upgrade this cluster, as a later release wrote it"
		}
		d.trouble(SeverityProblem, "Service", object.Service, survey.Trouble{
			Why:   fmt.Sprintf("the hub's ConfigMap %s, from %s, is ignored: %v", object.Name(), object.Member, object.Damage),
			Fix:   fix,
			Cause: survey.Cause(fix + object.Member),
		})
	}
}

func (d *diagnosis) checkExports(context.Context) error {
	for _, key := range d.Exports.Keys() {
		status := d.Exports.StatusOf(key)
		severity, trouble := d.judgeExport(status)
		if unused := d.WhyOwnPodsUnused(key); unused.Why != "" && severity != SeverityProblem {
			severity, trouble = SeverityProblem, unused
		}
		d.trouble(severity, "ServiceExport", key, trouble)
		if status.Ignored != "" {
			gravity := SeverityNote
			if status.MisplacedAudience {
				gravity = SeverityProblem
			}
			d.trouble(gravity, "ServiceExport", key, survey.Trouble{Why: status.Ignored, Fix: "correct, move or remove each such key"})
		}
		if severity != SeverityProblem && d.Services[key].Import == nil {
			d.trouble(SeverityProblem, "Service", key, d.Exports.WhyNotImported(key))
		}
	}
	return nil
}

func (d *diagnosis) judgeExport(status survey.ExportStatus) (severity string, _ survey.Trouble) {
	why := "it is " + status.String()
	behind := status.State == survey.ExportNotReady || status.Reason == string(exportstatus.HubUnavailable)
	switch {
	case d.Exports.IsDown():
		return SeverityProblem, survey.Trouble{Why: why, Fix: survey.ControllerFix, Cause: survey.ControllerDown}
	case status.Reason == string(exportstatus.ReasonDeleted):
		return SeverityProblem, survey.Trouble{Why: why, Fix: "let the finalizers' controllers finish, or remove those whose controller is gone"}
	case status.State == survey.ExportInvalid:
		return SeverityProblem, survey.Trouble{
			Why:   why,
			Fix:   "correct that, or delete the export",
			Cause: survey.Cause("invalid " + status.Reason),
		}
	case status.State == survey.ExportConflict:
		return SeverityNote, survey.Trouble{
			Why: "it has a " + status.String(),
			Fix: "make the Services and their exports the same in every cluster",
		}
	case behind && d.findingFor(survey.HubDown) != nil:
		return SeverityProblem, survey.Trouble{Why: why, Cause: survey.HubDown}
	case behind:
		return SeverityProblem, survey.Trouble{Why: why, Fix: "read the controller's log"}
	}
	return "", survey.Trouble{}
}
