// Command clusterset-controller carries ServiceExports between clusters, through a hub.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/clusterset/clusterset/internal/controller"
	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/controller/probes"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/version"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
)

type flags struct {
	cluster, hub                    kube.Target
	clusterID, namespaceLabels      string
	acceptFrom, dnsServer           string
	memberLimit                     string
	metricsAddress, healthAddress   string
	probeAddress, probeService      string
	families, properties            []string
	memberTimeout, probeTimeout     time.Duration
	checks, extendServices, version bool
}

func parseFlags() (f flags) {
	pflag.StringVar(&f.cluster.Kubeconfig, "kubeconfig", "", "The member's kubeconfig; by default the cluster that this runs in")
	pflag.StringVar(&f.cluster.Context, "context", "", "The member's context in that kubeconfig")
	pflag.StringVar(&f.clusterID, "cluster-id", "", "The member's ID; by default the ClusterProperty cluster.clusterset.k8s.io")
	pflag.StringVar(&f.hub.Kubeconfig, "hub-kubeconfig", "", "The hub's kubeconfig; without a hub flag the cluster is its own hub")
	pflag.StringVar(&f.hub.Context, "hub-context", "", "The hub's context, in that kubeconfig or else in the member's")
	pflag.DurationVar(&f.memberTimeout, "member-timeout", hub.DefaultTimeout, "How long another member may be silent before it is left out")
	pflag.StringVar(&f.memberLimit, "member-limit", "128Mi", "How much memory another member's exports may take before some are left out")
	pflag.StringVar(&f.probeAddress, "probe-address", "", "Answer other members' probes on this IP:PORT, and probe them")
	pflag.StringVar(&f.probeService, "probe-service", "", "Publish this Service's load balancer or node ports in place of that address")
	pflag.DurationVar(&f.probeTimeout, "probe-timeout", probes.DefaultTimeout, "How long a member may not answer before it is left out")
	pflag.BoolVar(&f.extendServices, "extend-services", false, "Put the other clusters' endpoints behind each Service that asks for that")
	pflag.BoolVar(&f.checks, "checks", true, "Connect to the other clusters' endpoints of each service that asks for that")
	pflag.StringArrayVar(
		&f.properties,
		"property",
		nil,
		"A property of this cluster, as KEY=VALUE, besides its ClusterProperty objects; repeatable",
	)
	pflag.StringVar(&f.namespaceLabels, "namespace-labels", "", "Export from, and import into, only namespaces that match this selector")
	pflag.StringVar(&f.acceptFrom, "accept-from", "*", "The IDs of the clusters to import from, where a namespace's annotation does not say")
	pflag.StringSliceVar(&f.families, "ip-families", nil, "The IP families to import, of IPv4 and IPv6; by default the Service ranges'")
	pflag.StringVar(&f.dnsServer, "dns-server", "", "Resolve load balancers' names at this IP:PORT; by default as the system does")
	pflag.StringVar(&f.metricsAddress, "metrics-address", "", "Serve /metrics on this HOST:PORT")
	pflag.StringVar(&f.healthAddress, "health-address", "", "Serve /healthz and /readyz on this HOST:PORT")
	pflag.BoolVar(&f.version, "version", false, "Print the version")
	pflag.CommandLine.SortFlags = false
	pflag.Parse()
	return f
}

func main() {
	f := parseFlags()
	if f.version {
		fmt.Println("clusterset-controller", version.Number)
		return
	}
	// The controller holds many objects and mostly waits, so it trades CPU for memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	// The controller reports each failure itself, once, so client-go's log would only repeat it.
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, f, logs.To(standardLog{}))
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "error:", logs.Printable(err.Error()))
		os.Exit(1)
	}
}

func run(ctx context.Context, f flags, log logs.Logger) (err error) {
	if pflag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: --help lists the flags", pflag.Arg(0))
	}
	if f.memberTimeout < hub.MinTimeout {
		return fmt.Errorf("--member-timeout is %s: make it at least %s", f.memberTimeout, hub.MinTimeout)
	}
	options := controller.Options{Log: log, Checks: f.checks, ExtendServices: f.extendServices}
	options.MemberTimeout = f.memberTimeout
	options.MemberLimit, err = parseLimit(f.memberLimit)
	if err != nil {
		return err
	}
	options.Properties, err = parseProperties(f.properties)
	if err != nil {
		return fmt.Errorf("--property: %w", err)
	}
	options.Namespaces.Selector, err = labels.Parse(f.namespaceLabels)
	if err != nil {
		return fmt.Errorf("--namespace-labels: %w", err)
	}
	options.Namespaces.AcceptFrom, err = model.ParseAcceptFrom(f.acceptFrom)
	if err != nil {
		return fmt.Errorf("--accept-from: %w", err)
	}
	options.Families = make([]model.Family, len(f.families))
	for i, name := range f.families {
		if err := options.Families[i].UnmarshalText([]byte(name)); err != nil {
			return fmt.Errorf("--ip-families: %w: write IPv4, IPv6 or both", err)
		}
	}
	options.Lookup, err = lookupAt(f.dnsServer)
	if err != nil {
		return err
	}
	options.Probes, err = probeOptions(f)
	if err != nil {
		return err
	}
	options.Cluster, options.Hub, err = connect(f.cluster, f.hub)
	if err != nil {
		return err
	}
	endpoints, err := listen(f.metricsAddress, f.healthAddress)
	if err != nil {
		return err
	}
	defer endpoints.close()
	responder, stopResponding, err := respond(ctx, options.Probes.Address)
	if err != nil {
		return err
	}
	defer stopResponding()
	// Probes are answered before the API server is, since the cluster's pods may serve while that is down.
	if hub.CheckMemberID(f.clusterID) == nil {
		responder.Identify(f.clusterID)
	}
	options.ClusterID, err = hub.ClusterID(ctx, options.Cluster, f.clusterID, log)
	if err != nil {
		return err
	}
	responder.Identify(options.ClusterID)
	member := credential.Member{ID: options.ClusterID, Cluster: options.Cluster, Log: log}
	member.Following(ctx, options.Hub, func(ctx context.Context, hubClient *kube.Client) {
		log.Infof("Starting as %s, with the hub in the %s namespace of %s", options.ClusterID, hubClient.Namespace, hubClient.Host)
		options.Hub = hubClient
		replica := controller.New(options)
		endpoints.controller.Store(replica)
		replica.Run(ctx)
	})
	return nil
}

func parseLimit(text string) (int, error) {
	limit, err := resource.ParseQuantity(text)
	if err != nil || limit.CmpInt64(1<<20) < 0 || limit.CmpInt64(1<<40) > 0 {
		return 0, fmt.Errorf("--member-limit %s: write a size from 1Mi to 1Ti, like 256Mi", model.Quote(text))
	}
	return int(limit.Value()), nil
}

func lookupAt(server string) (export.Lookup, error) {
	if server == "" {
		return net.DefaultResolver.LookupNetIP, nil
	}
	if _, err := netip.ParseAddrPort(server); err != nil {
		return nil, fmt.Errorf("--dns-server %s: write IP:PORT", model.Quote(server))
	}
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, server)
	}
	return (&net.Resolver{PreferGo: true, Dial: dial}).LookupNetIP, nil
}

func parseProperties(pairs []string) (map[string]string, error) {
	properties := map[string]string{}
	for _, pair := range pairs {
		key, value, isPair := strings.Cut(pair, "=")
		if _, repeated := properties[key]; repeated || !isPair {
			return nil, fmt.Errorf("%s: write KEY=VALUE, once for each key", model.Quote(pair))
		}
		properties[key] = value
	}
	return hub.UsableProperties(properties)
}

func connect(member, hubTarget kube.Target) (memberClient, hubClient *kube.Client, err error) {
	if hubTarget.Kubeconfig == "" {
		hubTarget.Kubeconfig = member.Kubeconfig
		if hubTarget.Context == "" {
			hubTarget.Context = member.Context
		}
	}
	if (member.Kubeconfig == "" && member.Context != "") || (hubTarget.Kubeconfig == "" && hubTarget.Context != "") {
		return nil, nil, errors.New("a context needs a kubeconfig to be in: pass --kubeconfig or --hub-kubeconfig")
	}
	memberClient, err = kube.Connect(member)
	if errors.Is(err, kube.ErrNotInCluster) {
		return nil, nil, fmt.Errorf("%w: pass --kubeconfig", err)
	}
	if err != nil {
		return nil, nil, err
	}
	hubClient, err = kube.Connect(hubTarget)
	if err != nil {
		return nil, nil, fmt.Errorf("the hub: %w", err)
	}
	return memberClient, hubClient, nil
}

// standardLog writes to standard error, with the levels that CoreDNS uses.
type standardLog struct{}

func (standardLog) Infof(format string, args ...any) { log.Printf("[INFO] "+format, args...) }

func (standardLog) Warningf(format string, args ...any) { log.Printf("[WARNING] "+format, args...) }
