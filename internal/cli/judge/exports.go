package judge

import (
	"fmt"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/traffic"
)

// Stale finds that our controller looks after a service and is down, so that all that is known of the service may be out of date.
func Stale(v *survey.Survey, key model.Key) Finding {
	imp := v.Services[key].Import
	isOurs := (imp != nil && imp.Ours) || (imp == nil && v.Exports.HasRun && v.Exports.IsExported(key))
	if !isOurs || v.Exports.Leader != "" || v.LeasesHidden {
		return Finding{}
	}
	const message = "no replica of the controller holds its Lease, so the service's exports, members and endpoints may have changed unseen"
	return Problem(message, ControllerFix).Because(ControllerDown)
}

// CutOff finds that our controller looks after an import and cannot use the hub.
func CutOff(v *survey.Survey, service model.Service) Finding {
	what, fix := v.Exports.HubFault()
	if what == "" || !service.Import.Ours {
		return Finding{}
	}
	return Problem("the controller says that "+what+", so it gets no news of other clusters' endpoints", fix).Because(HubDown)
}

// NotImported says where an exported service stops on its way to an import. It finds nothing unless the service is known to be exported.
func NotImported(v *survey.Survey, key model.Key) Finding {
	const but = "it is exported, but "
	e := v.Exports
	isExportedHere := e.Exports[key] != nil
	fault, faultFix := e.HubFault()
	switch ignored := allIgnored(e, key); {
	case !e.IsExported(key):
		return Finding{}
	case ignored.Found():
		return ignored
	case e.IsDown():
		return Problem(but+"no replica of the controller holds its Lease", ControllerFix).Because(ControllerDown)
	case isExportedHere && e.StatusOf(key).State == survey.ExportInvalid:
		return Problem("its ServiceExport is "+e.StatusOf(key).String(), "correct that; the export is tried again by itself")
	case v.LeasesHidden:
		return Problem(but+"there is no import, and you may not see why", askAnAdministrator)
	case e.Leader == "":
		const fix = "install the chart with controller.enabled=true, or check the MCS controller that you use"
		return Problem(but+"no MCS controller has made an import", fix).Because(ControllerDown)
	case fault != "":
		return Problem(but+fault, faultFix).Because(HubDown)
	case isExportedHere:
		return Problem("it is exported from this cluster, but the controller has not made an import", "read the controller's log, which says why")
	case !slices.ContainsFunc(e.HubExports(key), func(object *hub.Object) bool { return object.Damage == nil }):
		const fix = "upgrade this cluster's controller if the record is of a later format; else check that the exporting cluster's runs"
		return Problem(but+"no record of it on the hub can be read", fix)
	}
	fix := "create the namespace " + key.Namespace + " here and match it to --namespace-labels; else read the controller's log"
	return Problem(but+"the controller has not made an import in this cluster", fix)
}

// allIgnored finds that export-to or accept-from keeps every export of a service out of this cluster.
func allIgnored(e *survey.Exports, key model.Key) Finding {
	ignored := e.Ignored(key)
	if len(ignored) == 0 || len(ignored) < len(e.HubExports(key)) || e.Exports[key] != nil {
		return Finding{}
	}
	first := ignored[0]
	fix := fmt.Sprintf("ask its owner in %s to add cluster=%s to the export's %s", first.Cluster, e.Seen.ClusterID, marks.ExportTo)
	if first.Reason == traffic.NotAccepted {
		fix = fmt.Sprintf("only if %s may serve every name in the namespace %s, add it to that Namespace's annotation %s",
			first.Cluster, key.Namespace, marks.AcceptFrom)
	}
	return Problem("it is exported, but no export reaches this cluster: "+first.String(), fix)
}

// Withheld finds another cluster that exports a service and says that it publishes no endpoints for it.
func Withheld(v *survey.Survey, key model.Key) Finding {
	for _, object := range v.Exports.Visible(key) {
		if object.Member != v.ClusterID() && object.Export.Withheld != "" {
			message := fmt.Sprintf("%s publishes no endpoints, as %.300s", object.Member, object.Export.Withheld)
			return Problem(message, "correct that in "+object.Member+", where the export's Ready condition follows it")
		}
	}
	return Finding{}
}

// OwnPodsUnused finds that this cluster's export of a service has lost every port in a conflict with another cluster's.
func OwnPodsUnused(v *survey.Survey, key model.Key) Finding {
	service := v.Services[key]
	isLost := func(slice *model.Slice) bool { return slice.In(v.ClusterID()) && slice.PortsLost }
	if service.Import == nil || len(service.Import.Ports) == 0 || !slices.ContainsFunc(service.Slices, isLost) {
		return Finding{}
	}
	const fix = "if they are one service, give the Services the same ports; if not, annotate the other export with " + marks.ExportTo +
		", or list in this Namespace's " + marks.AcceptFrom + " every cluster that its services should come from"
	return Problem("it has lost all its ports to an older export, so even this cluster's clients go only to other clusters' pods", fix)
}
