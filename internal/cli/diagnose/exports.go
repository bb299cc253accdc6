package diagnose

import (
	"cmp"
	"context"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/exportstatus"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func (d *diagnosis) checkController(ctx context.Context) error {
	deployments, err := d.Controllers(ctx)
	if err != nil || (len(deployments) == 0 && !d.Exports.HasRun) {
		return err
	}
	d.judgeController()
	for _, deployment := range deployments {
		if deployment.Ready == 0 {
			d.symptom(judge.ControllerDown, "read its pods' logs and Events", "%s has no ready replica", deployment)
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
		d.symptom(judge.ControllerDown, judge.ControllerFix, "no replica holds the Lease %s", marks.ControllerLease)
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
	if noLease && !d.hubIsDown() {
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
		message := fmt.Sprintf("the hub's ConfigMap %s, from %s, is ignored: %v", object.Name(), object.Member, object.Damage)
		d.about("Service", object.Service, judge.Problem(message, fix).Because(judge.Cause(fix+object.Member)))
	}
}

func (d *diagnosis) checkExports(context.Context) error {
	for _, key := range d.Exports.Keys() {
		status := d.Exports.StatusOf(key)
		worst := d.judgeExport(status)
		if worst.Severity != judge.SeverityProblem {
			worst = cmp.Or(judge.OwnPodsUnused(d.Survey, key), worst)
		}
		ignored := judge.Note(status.Ignored, "correct, move or remove each such key")
		if status.MisplacedAudience {
			ignored.Severity = judge.SeverityProblem
		}
		d.about("ServiceExport", key, worst, ignored)
		if worst.Severity != judge.SeverityProblem && d.Services[key].Import == nil {
			d.about("Service", key, judge.NotImported(d.Survey, key))
		}
	}
	return nil
}

func (d *diagnosis) judgeExport(status survey.ExportStatus) judge.Finding {
	message := "it is " + status.String()
	isBehind := status.State == survey.ExportNotReady || status.Reason == string(exportstatus.HubUnavailable)
	switch {
	case d.Exports.IsDown():
		return judge.Problem(message, judge.ControllerFix).Because(judge.ControllerDown)
	case status.Reason == string(exportstatus.ReasonDeleted):
		return judge.Problem(message, "let the finalizers' controllers finish, or remove those whose controller is gone")
	case status.State == survey.ExportInvalid:
		return judge.Problem(message, "correct that, or delete the export").Because(judge.Cause("invalid " + status.Reason))
	case status.State == survey.ExportConflict:
		return judge.Note("it has a "+status.String(), "make the Services and their exports the same in every cluster")
	case isBehind && d.hubIsDown():
		return judge.Problem(message, "").Because(judge.HubDown)
	case isBehind:
		return judge.Problem(message, "read the controller's log")
	}
	return judge.Finding{}
}
