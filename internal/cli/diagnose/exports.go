package diagnose

import (
	"cmp"
	"context"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/controller"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func (d *diagnosis) checkController(ctx context.Context) error {
	if d.Snapshot == nil { // without the ServiceImport CRD, nothing was surveyed
		return nil
	}
	deployments, err := d.Workloads(ctx, "", install.ControllerLabel)
	if err != nil || (len(deployments) == 0 && !d.Exports.HasRun) {
		return err
	}
	if !d.Exports.CRDServed {
		d.problem("kubectl apply -f the ServiceExport CRD from sigs.k8s.io/mcs-api, in config/crd", "the ServiceExport CRD is missing")
	}
	if d.Exports.Leader == "" {
		d.problem("check that the controller's pods run, and read their logs", "no replica holds the Lease %s", marks.ControllerLease)
	}
	d.checkHubExports()
	for _, deployment := range deployments {
		if deployment.Ready == 0 {
			d.problem("read its pods' logs and Events", "%s has no ready replica", deployment)
		}
		if err := d.checkRules(ctx, deployment.Account(), d.controllerRules()); err != nil {
			return err
		}
	}
	return nil
}

func (d *diagnosis) checkHubExports() {
	onHub := d.Exports.OnHub
	if onHub == nil {
		d.unknown(d.howToSeeHub(), "the controller's hub was not checked")
		return
	}
	id := d.Settings.ClusterID
	if len(onHub.Members) == 0 || (id != "" && onHub.Members[id] == nil) {
		d.problem("check --hub-namespace, that cluster_id is the controller's ID, and the controller's log",
			"the hub's %s namespace has no Lease %s", onHub.Client.Namespace, hub.MemberName(cmp.Or(id, "*")))
	}
	for _, object := range onHub.Objects {
		if object.Damage != nil {
			d.problem("upgrade this cluster if a later release wrote it; else delete it, and its member writes it again",
				"the hub's ConfigMap %s, from %s for %s, is ignored: %v", object.Name(), object.Member, object.Service, object.Damage)
		}
	}
}

func (d *diagnosis) checkExports(context.Context) error {
	for _, key := range d.Exports.Keys() {
		export := d.Exports.Exports[key]
		status := survey.StatusOfExport(export)
		state := controller.StateOf(export)
		switch {
		case state == controller.StateInvalid:
			d.problem("correct that, or delete the export", "ServiceExport %s is %s", key, status)
		case state == controller.StateConflict:
			d.note("make the Services and their exports the same in every cluster", "ServiceExport %s has a %s", key, status)
		case state == controller.StateNotReady && status.Reason != "":
			d.problem("read the controller's log", "ServiceExport %s is %s", key, status)
		}
		if state != controller.StateInvalid && d.Services[key].Import == nil {
			why, fix := d.Exports.WhyNotImported(key)
			d.problem(fix, "Service %s: %s", key, why)
		}
	}
	return nil
}
