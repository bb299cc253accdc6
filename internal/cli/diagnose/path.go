package diagnose

import (
	"context"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	corev1 "k8s.io/api/core/v1"
)

const (
	enableFix  = "run `kubectl clusterset enable`"
	upgradeFix = "run `helm upgrade` on the chart's release, which puts the Service right, and then " + enableFix
)

// queryPath follows each of the plugin's zones along the way that a pod's query takes.
type queryPath struct {
	*diagnosis
	// pluginAddrs are the addresses of the chart's Service.
	pluginAddrs []string
	// shared lists the reverse zones that cannot be forwarded, as the cluster's own addresses are in them too.
	shared []string
}

func (d *diagnosis) checkPath(ctx context.Context) (err error) {
	serving := d.Installs.Serving()
	if serving == nil {
		return nil
	}
	p := queryPath{diagnosis: d}
	if serving.Role == install.Chart {
		p.pluginAddrs, err = d.checkService(ctx, serving)
		if len(p.pluginAddrs) == 0 {
			return err
		}
	}
	p.shared, err = d.SharedZones(ctx, d.Settings.Zones)
	if err != nil {
		return err
	}
	if len(d.Installs.Of(install.ClusterDNS)) == 0 {
		d.unknown("pass --corefile, or run `kubectl clusterset verify --from-pod`",
			"whether pods reach the plugin is not known: %v", d.NoClusterDNS())
	}
	zones := p.checkDomain(serving)
	for _, in := range d.Installs.OnTheWay() {
		for _, zone := range zones {
			p.checkHop(in, zone)
		}
	}
	p.checkLocality(serving)
	return d.checkSubmariner(ctx)
}

// checkService checks that the chart's Service leads to the plugin's pods, and returns its addresses.
func (d *diagnosis) checkService(ctx context.Context, serving *install.Install) ([]string, error) {
	service, err := d.ServiceOf(ctx, serving)
	if kube.Gone(err) {
		d.problem(upgradeFix, "%v", err)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	hasPort := slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return port.Port == 53 && port.Protocol == corev1.ProtocolUDP
	})
	selects := slices.ContainsFunc(serving.Workloads, func(w install.Workload) bool { return w.IsBehind(service) })
	if !hasPort || (len(serving.Workloads) > 0 && !selects) {
		d.problem(upgradeFix, "Service %s does not lead from UDP port 53 to the plugin's pods", kube.KeyOf(service))
	}
	return service.Spec.ClusterIPs, nil
}

// checkDomain reports each rule that gives the plugin names of the cluster's own Services. It returns the plugin's other zones.
func (p queryPath) checkDomain(serving *install.Install) (harmless []string) {
	const takes = "takes names from the cluster's own domain"
	fix := "take it out of the chart's zones, and then " + enableFix
	if serving.Role != install.Chart {
		fix = "take it off the clusterset line in " + serving.String()
	}
	var reported []string
	for _, in := range p.Installs {
		for _, settings := range in.Settings {
			for _, zone := range settings.Zones {
				if p.Installs.DomainTakenBy(zone) != "" {
					p.problem(fix, "the plugin's zone %s %s, %s", zone, takes, p.Installs.DomainTakenBy(zone))
					reported = append(reported, zone)
				}
			}
		}
	}
	for _, in := range p.Installs.OnTheWay() {
		if in.Loaded == nil {
			continue
		}
		for _, zone := range append(in.Loaded.Zones(), p.Installs.Domains()...) {
			if len(reported) == 0 && p.Installs.DomainTakenBy(zone) != "" && zone != "." && in.Loaded.Route(zone).Reaches(p.pluginAddrs) {
				p.problem(enableFix+", and remove that block if it stays", "%s forwards %s to the plugin, which %s", in, zone, takes)
				break
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Settings.Zones), func(zone string) bool { return slices.Contains(reported, zone) })
}

func (p queryPath) checkHop(in *install.Install, zone string) {
	// checkCorefiles has reported a Corefile that cannot be loaded.
	if in.Loaded == nil {
		return
	}
	for _, name := range p.Installs.Diverted(in, []string{zone}, p.pluginAddrs) {
		p.problem("remove the lines for that name", "%s has its own rule for %s, which takes that name from the plugin", in, name)
	}
	hasBlock := slices.ContainsFunc(in.Loaded.Blocks, func(block corefile.Block) bool { return block.Serves(zone) })
	switch {
	case p.Installs.LeadsToPlugin(in, zone, p.pluginAddrs):
	case len(in.Unresolved) > 0 && !hasBlock:
		p.unknown("run `kubectl clusterset verify --from-pod`",
			"%s has no rule for %s, and its imports of %s cannot be followed", in, zone, strings.Join(in.Unresolved, ", "))
	case slices.Contains(in.LighthouseZones(), zone):
		p.problem(enableFix+", which replaces its block", "%s still forwards %s to Lighthouse", in, zone)
	case slices.Contains(p.shared, zone):
		p.problem("list only reverse zones that the cluster's own addresses are not in, such as the pool's CIDR, and "+enableFix+
			"; or run the plugin in the cluster's own CoreDNS", "the plugin serves %s, and %s does not forward it", zone, in)
	case hasBlock && in.Role == install.ClusterDNS:
		p.problem(enableFix+", after removing that block if the command did not add it",
			"%s has a block for %s that does not forward to the plugin's Service, %s", in, zone, strings.Join(p.pluginAddrs, " "))
	case in.Role == install.NodeCache:
		p.problem("run `kubectl clusterset enable"+in.Flag()+"`",
			"the cache on the nodes, %s, sends %s past the cluster's DNS and the plugin", in, zone)
	default:
		p.problem(enableFix, "%s does not forward %s to the plugin", in, zone)
	}
}

// checkLocality finds that locality is on, and that the plugin cannot tell the client's node from a query's source.
// A cache on the node may forward straight to the plugin, since all its clients are on that node.
func (p queryPath) checkLocality(serving *install.Install) {
	if !p.Settings.Locality || serving.Role != install.Chart {
		return
	}
	zone := p.Settings.Zones[slices.IndexFunc(p.Settings.Zones, func(zone string) bool { return !model.IsReverseZone(zone) })]
	direct := slices.ContainsFunc(p.Installs.Of(install.NodeCache), func(in *install.Install) bool {
		return in.Loaded != nil && in.Loaded.Route(zone).Reaches(p.pluginAddrs)
	})
	if !direct {
		p.problem("run the plugin in the cluster's own CoreDNS or behind NodeLocal DNS, or turn locality off",
			"locality is on, but queries come by way of the cluster's DNS, so answers suit that pod's node and not the client's")
	}
}

func (d *diagnosis) checkSubmariner(ctx context.Context) error {
	patch, err := d.SubmarinerPatch(ctx, d.Installs)
	if patch != "" {
		d.problem(patch, "Submariner's operator keeps its own block for the zone in the cluster's Corefile, and CoreDNS cannot start with two")
	}
	return err
}
