package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// session is one run of a command: its streams, the flags that all commands share, and its clusters.
type session struct {
	out *output.Printer

	kubeconfig   string
	overrides    clientcmd.ConfigOverrides
	corefileFlag string
	hubTarget    kube.Target
	hubNamespace string

	// hubConfig is the operator's own configuration for the hub. It is nil if the hub is read with the member's token.
	hubConfig *rest.Config
	install.Target
}

func (s *session) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP((*string)(&s.out.Format), "output", "o", "",
		"Output format: json, yaml, jsonpath=TEMPLATE or, for status and members, name; a table if unset")
	flags.StringVar(
		&s.corefileFlag,
		"corefile",
		"",
		"The ConfigMap with the cluster's Corefile, as NAMESPACE/NAME; by default found from its DNS Service",
	)
	flags.StringVar(
		&s.InstallNamespace,
		"install-namespace",
		"",
		"The install's namespace; by default found from the chart's ClusterRoleBindings",
	)
	flags.StringVar(&s.hubTarget.Kubeconfig, "hub-kubeconfig", "", "The hub's kubeconfig, if the hub cannot be found from the install")
	flags.StringVar(&s.hubTarget.Context, "hub-context", "", "The hub's context, in that kubeconfig or else in this one")
	flags.StringVar(&s.hubNamespace, "hub-namespace", "", "The hub's namespace, if not the install's or that context's")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file to use")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&s.overrides, flags, names)
}

// renameServerFlag gives kubectl's --server another name in a command that has its own, as verify has for a DNS server.
func (s *session) renameServerFlag(flags *pflag.FlagSet) {
	if flags.Lookup("server") != nil {
		flags.StringVarP(&s.overrides.ClusterInfo.Server, "api-server", "s", "", "The address and port of the Kubernetes API server")
	}
}

// run connects to the clusters, and runs a command on them.
func (s *session) run(ctx context.Context, o options) error {
	if err := s.connect(); err != nil {
		return err
	}
	s.prepareLocator(o)
	if needsHub(o) {
		if err := s.findHub(ctx); err != nil {
			return err
		}
	}
	if err := s.checkNamespace(ctx, o); err != nil {
		return err
	}
	err := o.Run(ctx, s)
	if !kube.NotServed(err) {
		return err
	}
	if _, importsErr := s.Cluster.Imports.Get(ctx, model.Key{Namespace: s.Cluster.Namespace, Name: "any"}); !kube.NotServed(importsErr) {
		return err
	}
	vendor := source.VendorNotice(ctx, s.Cluster)
	if vendor != "" {
		return errors.New(vendor)
	}
	return fmt.Errorf("%w: is the ServiceImport CRD installed? `kubectl clusterset diagnose` tells", err)
}

// needsHub is false for a command that must not wait for a hub that is down.
func needsHub(o options) bool {
	switch o := o.(type) {
	case *enableOptions:
		return false
	case *drainOptions:
		return !o.here
	case *joinOptions:
		return !o.isInvited()
	}
	return true
}

func (s *session) connect() (err error) {
	s.Warn = s.out.Warn
	s.Corefile.Namespace, s.Corefile.Name, _ = strings.Cut(s.corefileFlag, "/")
	if s.corefileFlag != "" && (s.Corefile.Namespace == "" || s.Corefile.Name == "") {
		return fmt.Errorf("--corefile %q: write NAMESPACE/NAME", s.corefileFlag)
	}
	if s.InstallNamespace != "" && !model.IsLabel(s.InstallNamespace) {
		return fmt.Errorf("--install-namespace %s is not a namespace's name", model.Quote(s.InstallNamespace))
	}
	s.Cluster, s.Config, err = dial(s.kubeconfig, &s.overrides)
	return err
}

func loadConfig(kubeconfig string, overrides *clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

func dial(kubeconfig string, overrides *clientcmd.ConfigOverrides) (*kube.Client, *rest.Config, error) {
	loader := loadConfig(kubeconfig, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, fmt.Errorf("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	} else if err != nil {
		return nil, nil, err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, nil, err
	}
	client, err := kube.Dial(config, namespace)
	return client, config, err
}

func addDNSServerFlag(flags *pflag.FlagSet, server *string) {
	flags.StringVar(server, "dns-server", "",
		"The DNS server to compare with, as HOST[:PORT]; by default a pod of the plugin's, by port-forward")
}
