package diagnose

import (
	"context"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file checks that the install and the cluster's own programs do not harm each other.

// checkSelector finds a kubernetes plugin that caches our slices. That is only a note, as its answers are still valid.
func (d *diagnosis) checkSelector(context.Context) error {
	if !d.Exports.HasRun && !d.Settings.Derives() {
		return nil
	}
	for _, in := range d.Installs.Of(install.ClusterDNS) {
		if in.Loaded == nil || in.Loaded.HidesOurSlices() {
			continue
		}
		fix := enableFix
		edited, _ := in.File.WithSelector()
		if edited == in.File.Text || (in.BelongsToPlatform() && len(in.Settings) == 0) {
			fix = "allow its pods about 1 MiB for each 1,000 imported endpoints or, if you can change that Corefile, " +
				"give the kubernetes plugin the option `labels " + corefile.Selector + "`"
		}
		d.note(fix, "the kubernetes plugin in %s holds our EndpointSlices too, so its memory grows with them, "+
			"and an exported pod has further PTR names beside its own", in)
	}
	return nil
}

// checkServiceLB finds that k3s's load balancer runs, and that the chart's policy does not keep it off our Services.
// The load balancer is recognised by the ServiceAccount that it makes for itself.
func (d *diagnosis) checkServiceLB(ctx context.Context) error {
	if !d.Settings.Route {
		return nil
	}
	accounts, err := kube.List[*corev1.ServiceAccount](ctx, d.Cluster.Core("serviceaccounts", "").In(metav1.NamespaceSystem).Named("svclb"))
	if len(accounts) == 0 {
		return err
	}
	collection := d.Cluster.Collect(d.Cluster.AdmissionregistrationV1().RESTClient(), "validatingadmissionpolicybindings", install.ChartLabel)
	bindings, err := kube.List[*admissionv1.ValidatingAdmissionPolicyBinding](ctx, collection)
	isForRoute := func(binding *admissionv1.ValidatingAdmissionPolicyBinding) bool {
		return strings.HasPrefix(binding.Name, "route.")
	}
	if err == nil && !slices.ContainsFunc(bindings, isForRoute) {
		d.problem("upgrade the chart with allocate.route and admissionPolicy on, or use `allocate service`",
			"k3s's ServiceLB wipes the address that `route` puts in a Service's status whenever its endpoints change, and no policy stops it")
	}
	return err
}
