package diagnose

import (
	"context"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/model"
)

func (d *diagnosis) checkImports(context.Context) error {
	for _, service := range d.Imports() {
		served := d.Snapshot.Service(service.Import.Key)
		if served != nil {
			d.checkImport(service, served)
		}
	}
	return nil
}

func (d *diagnosis) checkImport(service model.Service, served *cache.Service) {
	tell := func(severity string, trouble survey.Trouble) {
		d.trouble(severity, "ServiceImport", service.Import.Key, trouble)
	}
	for _, drop := range served.Dropped {
		tell(SeverityProblem, survey.Trouble{Why: "ignoring " + drop.String(), Fix: "correct the object, or the controller that writes it"})
	}
	if d.Unsupported[service.Import.Key] != "" { // nothing in this cluster is at fault
		tell(SeverityNote, d.WhyUnsupported(service.Import.Key))
		return
	}
	if served.State == cache.Unassigned || (d.Settings.Allocate && d.Waiting(service)) {
		tell(SeverityProblem, d.WhyNoAddress(service))
	}
	_, trouble := d.RoutingOf(service)
	tell(SeverityProblem, trouble)
	tell(SeverityProblem, d.WhyUnweighted(service))

	if service.Import.Traffic.NodeOnly && d.Settings.Route {
		const why = "it has internalTrafficPolicy Local, which does not hold for a pool's address"
		tell(
			SeverityNote,
			survey.Trouble{Why: why, Fix: "only `allocate service` honours it, and changing to that replaces every import's address"},
		)
	}
}
