package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/utils/ptr"
)

// checkStopped refuses while Lighthouse's agent runs, or its operator would restart it, as the agent would take every import back.
func (a *Adoption) checkStopped(ctx context.Context) error {
	var running []string
	for _, name := range []string{install.SubmarinerOperator, install.LighthouseAgent} {
		deployments, err := a.Deployments(ctx, name)
		if err != nil {
			return fmt.Errorf("cannot check that Lighthouse's agent has stopped: %w", err)
		}
		if len(deployments) == 0 && name == install.LighthouseAgent {
			a.Warn("there is no Deployment %s: if Lighthouse's agent runs by another name, stop it first", name)
		}
		for _, deployment := range deployments {
			pods, err := a.PodsOf(ctx, deployment)
			switch {
			case err != nil:
				return err
			case ptr.Deref(deployment.Spec.Replicas, 1) > 0:
				running = append(running, fmt.Sprintf("kubectl -n %s scale deployment/%s --replicas=0", deployment.Namespace, name))
			case len(pods) > 0:
				running = append(running, fmt.Sprintf("kubectl -n %s wait --for=delete pod/%s", deployment.Namespace, pods[0].Name))
			}
		}
	}
	if len(running) == 0 {
		return nil
	}
	return fmt.Errorf("the agent of Lighthouse runs, or its operator would start it again; "+
		"once every cluster has joined the hub, stop them, and do not uninstall them:\n%s", strings.Join(running, "\n"))
}

// checkInstall refuses unless our controller and our DNS are in use already.
func (a *Adoption) checkInstall(ctx context.Context) error {
	v := a.survey
	fault, fix := v.Exports.HubFault()
	switch {
	case v.Exports.Leader == "":
		return errors.New("our controller does not run here: `kubectl clusterset join`, and install the chart with controller.enabled=true")
	case fault != "":
		return fmt.Errorf("%s: %s", fault, fix)
	case v.Exports.OnHub == nil:
		return cmp.Or(v.Exports.HubErr, errors.New("the exports on the hub cannot be checked: "+survey.NameTheHub))
	case v.Installs.Serving() == nil:
		return errors.New("no Corefile with the plugin was found: install it, or name its ConfigMap with --corefile")
	}
	return a.checkPath(ctx)
}

// checkPath refuses unless pods' queries go to the plugin. Any other server may be Lighthouse's, which cannot answer from our objects.
func (a *Adoption) checkPath(ctx context.Context) error {
	installs := a.survey.Installs
	var pluginAddrs []string
	if installs.Serving().Role == install.Chart {
		service, err := a.ServiceOf(ctx, installs.Serving())
		if err != nil {
			return err
		}
		pluginAddrs = service.Spec.ClusterIPs
	}
	if len(installs.Of(install.ClusterDNS)) == 0 {
		a.Warn("whether pods still ask Lighthouse is not checked: %v", a.NoClusterDNS())
	}
	for _, in := range installs.OnTheWay() {
		fix := "run `kubectl clusterset enable" + in.Flag() + "`"
		switch zone := a.survey.Zone(); {
		case in.Loaded == nil:
			return fmt.Errorf("cannot check that pods ask the plugin: %w", in.Err)
		case in.AsksLighthouse():
			return fmt.Errorf("%s still forwards to Lighthouse's DNS, which cannot answer from our objects: "+
				"%s, and point any block that you wrote yourself at the plugin", in, fix)
		case !installs.LeadsToPlugin(in, zone, pluginAddrs) && !in.Loaded.HasOurRule(zone):
			return fmt.Errorf("%s does not send %s to the plugin, so pods may still ask Lighthouse: %s", in, zone, fix)
		}
	}
	return nil
}

func (a *Adoption) checkServices() error {
	var faults []string
	for _, service := range a.services {
		if why := cmp.Or(a.whyEndpointsLost(service), a.whyAddressLost(service)); why != "" {
			faults = append(faults, service.Import.String()+": "+why)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New("nothing was changed, as these would not keep working:\n" + output.JoinSome(faults, "\n"))
}

// whyEndpointsLost compares Lighthouse's slices with the exports that this cluster can import.
func (a *Adoption) whyEndpointsLost(service model.Service) string {
	key := service.Import.Key
	if a.unselected.Has(key.Namespace) {
		return "our controller does not import into its namespace: label that to match the chart's controller.namespaceLabels"
	}
	var exports []merge.Export
	for _, object := range a.survey.Exports.Visible(key) {
		exports = append(exports, merge.Export{Cluster: object.Member, Created: object.Export.Created, Service: object.Export.Service})
	}
	for _, theirs := range slices.Concat(service.Slices, service.Outgoing) {
		if why := a.whySliceLost(key, theirs); theirs.ServiceIPs && why != "" {
			return why
		}
	}
	if len(exports) == 0 {
		return "no export on the hub reaches this cluster: if nobody exports it any longer, delete the import"
	}
	merged := merge.Merge(exports).Service
	if merged.Headless != service.Import.Headless {
		return "the oldest export has another type than the import: " + alignServices
	}
	return cmp.Or(a.whyTrafficMoves(service, merged), a.whyFamilyLost(service.Import, merged))
}

func (a *Adoption) whySliceLost(key model.Key, theirs *model.Slice) string {
	export := exportOf(a.survey, key, theirs.Cluster)
	isOwn := theirs.In(a.survey.Exports.Seen.ClusterID)
	switch {
	case export == nil:
		return fmt.Sprintf("the hub has no export from %s that reaches this cluster: join it under that ID, with the controller; "+
			"or, to do without its endpoints, delete the EndpointSlice %s", model.Quote(theirs.Cluster), theirs.Name)
	case isOwn:
		return ""
	case export.Export.Withheld != "":
		return fmt.Sprintf("%s publishes no endpoints, as %.300s", theirs.Cluster, export.Export.Withheld)
	case theirs.Globalnet:
		return "it is headless, and with Globalnet our controller has no addresses for its pods that other clusters can reach"
	case len(export.Export.Addrs) == 0 && len(theirs.Endpoints) > 0 && a.globalnet:
		return fmt.Sprintf("with Globalnet the pods of %s cannot be reached: annotate its export with %s=%s",
			theirs.Cluster, marks.EndpointAddrs, theirs.Endpoints[0].Addr)
	}
	return ""
}

func (a *Adoption) whyAddressLost(service model.Service) string {
	imp, settings := service.Import, a.survey.Settings
	asOurs := model.Service{Import: new(*imp), Hidden: service.Hidden}
	asOurs.Import.Foreign = false
	switch {
	case imp.Headless || (imp.Ours && len(imp.Addrs) > 0):
		return ""
	case len(imp.Addrs) == 0 && !settings.Derives():
		return "it needs a clusterset IP that is routed: set the chart's allocate.mode to service, or to hub or pool with allocate.route"
	case len(imp.Addrs) == 0 && !a.survey.AwaitsAddress(asOurs):
		return "the plugin would give it no address: take it into the Corefile's filters or, with opt_in, annotate it " + marks.Allocate + "=true"
	}
	for _, addr := range imp.Addrs {
		claim := a.survey.Ledger.ClaimOn(addr)
		switch {
		case !settings.Pool.Contains(addr):
			return fmt.Sprintf("the pool does not cover its clusterset IP, %s: "+
				"set allocate.mode=hub, with Lighthouse's range in allocate.cidrs", addr)
		case claim != nil && claim.Owner != imp.Key:
			return fmt.Sprintf("the pool has its clusterset IP, %s, for %s: `kubectl clusterset diagnose` tells more", addr, claim.Owner)
		}
	}
	return ""
}

func (a *Adoption) warnOfDifferences() {
	if !a.survey.Settings.ClusterNames {
		a.Warn("without cluster_names, the names CLUSTER.SERVICE and those of pods without a hostname " +
			"are not answered for our controller's imports")
		return
	}
	publishesPods := func(object *hub.Object) bool { return object.Export != nil && len(object.Export.Addrs) == 0 }
	var changing []string
	for _, service := range a.services {
		if !service.Import.Headless && slices.ContainsFunc(a.survey.Exports.OnHub.ExportsOf(service.Import.Key), publishesPods) {
			changing = append(changing, service.Import.String())
		}
	}
	if len(changing) > 0 {
		a.Warn("CLUSTER.SERVICE will have a cluster's ready pods, and not its Service IP, for %s: "+
			"where clients use such names, first annotate the exports with %s=service", output.JoinSome(changing, ", "), marks.Endpoints)
	}
}
